// Answers the daemon when a trigger wants to know a JVM's threads or objects.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& Inspector();

}  // namespace tailfin::jvm
