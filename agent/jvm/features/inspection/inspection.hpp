// Answers the daemon when a trigger or a dump wants to know a JVM's threads, its objects, or what
// holds those.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& Inspector();

}  // namespace tailfin::jvm
