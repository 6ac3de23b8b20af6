// Makes a JVM follow --profile and --every.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaProfiler();

}  // namespace tailfin::jvm
