// --lock in a JVM: waits for monitors and for the locks of java.util.concurrent. A wait costs two
// readings of the clock; all else is done only for one that has passed the threshold.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaLockEvents();

}  // namespace tailfin::jvm
