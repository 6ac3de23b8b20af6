// Walks the stacks of waiting Java threads for a daemon that may not read this process, as under
// Yama. The link thread does it, without the JVM's help, so no thread is woken or paused.
#pragma once

#include "agent/jvm/vm/feature.hpp"

namespace tailfin::jvm {

Feature& WaitingStacks();

}  // namespace tailfin::jvm
