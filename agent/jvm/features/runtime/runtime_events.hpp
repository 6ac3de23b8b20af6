// What is always recorded of a JVM besides its samples.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& RuntimeEvents();

}  // namespace tailfin::jvm
