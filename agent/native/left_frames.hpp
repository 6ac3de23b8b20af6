// Finds out whether the calling thread has left a stack frame without returning from it.
//
// Comparing stack pointers cannot tell. A signal stack or a coroutine's stack may lie anywhere,
// even in a local array of the thread's own stack, and a frame below it may be very much alive. So
// this walks the thread's frames, and believes only a walk in which every step has unwind
// information.
#pragma once

#include <cstdint>

#include "common/walk/native/unwind.hpp"

namespace tailfin::agent {

// A LeftFrameTest; see core/abandoned_writes.hpp. Safe in a signal handler, and changes errno.
bool ProveFrameLeft(uintptr_t address, uintptr_t jump_target, walk::RuleCache& rules);

}  // namespace tailfin::agent
