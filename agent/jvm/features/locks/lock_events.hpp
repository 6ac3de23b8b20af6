// --lock in a JVM: waits for monitors and for the locks of java.util.concurrent. The stack and the
// names are taken only for a wait that has passed the threshold.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaLockEvents();

}  // namespace tailfin::jvm
