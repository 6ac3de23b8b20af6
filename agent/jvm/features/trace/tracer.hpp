// Makes a JVM follow --trace, --within and the triggers on methods.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaTracer();

}  // namespace tailfin::jvm
