// --alloc and --leaks for the Java heap. The JVM picks the objects, on the slow path that it takes
// anyway when a thread's allocation buffer runs out.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& JavaHeapSampler();

}  // namespace tailfin::jvm
