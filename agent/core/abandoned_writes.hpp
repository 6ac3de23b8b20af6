// Frees the lane of a write that will never go on.
//
// A host's signal handler can interrupt a write and never return to it: it may leave by siglongjmp,
// setcontext or an exception, or end the thread. The lane would then stay busy, and the daemon
// could neither retire an epoch nor take back that thread's blocks.
//
// A write that is only interrupted, or whose coroutine is suspended, must be left alone. So a write
// counts as abandoned only on one of these proofs that its stack frame is gone:
//   - A longjmp is about to go to one of its callers.
//   - Its FrameMarker has been overwritten or unmapped, or lies in a frame that has just been made.
//   - The thread's present frames leave no place for it.
//   - Its thread ends.
// Without a proof, the thread writes in its next lane and looks again from time to time.
//
// Everything here is safe in a signal handler, and leaves errno alone.
#pragma once

#include <cstdint>

#include "agent/core/thread_table.hpp"

namespace tailfin::agent {

// Whether the calling thread has left the frame that `address` was in. With a `jump_target` other
// than 0, whether it will have once its stack pointer is set to that. False when in doubt.
using LeftFrameTest = bool (*)(uintptr_t address, uintptr_t jump_target);
void SetLeftFrameTest(LeftFrameTest test);

// Takes what FrameMarker::Set gave on the calling thread.
bool IsAbandoned(uintptr_t marker);
// Such a look costs system calls and a walk of the stack, and suspended work may stay for long. So
// whoever has met the same work this many times, counting from 1, looks ever more rarely.
bool IsTimeToLook(uint32_t times);

// For the calling thread, which is about to write and has found a lane held. A sample often
// interrupts a write, so one that `is_sample` looks only when it meets the same write again.
void MendAbandonedWrites(ThreadState& thread, bool is_sample = false);
// The caller's frames, up to this address, are the agent's own and have no write in them yet.
void MendWritesBelow(uintptr_t top);
// The calling thread is about to longjmp to this stack pointer.
void MendWritesBeforeJump(uintptr_t target);
// The thread is ending, or has ended.
void MendAllWrites(ThreadState& thread);

// Whether this process has ever abandoned a write.
bool HasAbandonedWrites();

}  // namespace tailfin::agent
