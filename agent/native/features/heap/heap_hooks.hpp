// --alloc and --leaks for malloc and its relatives, whichever library defines them.
#pragma once

#include "agent/core/agent.hpp"

namespace tailfin::agent {

Component& NativeHeapSampler();

}  // namespace tailfin::agent
