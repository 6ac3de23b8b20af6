// Gives threads alternate signal stacks. Without one, no handler runs when a thread's own stack
// overflows, and a sample needs room on a coroutine's stack. A thread that has its own keeps that.
#pragma once

#include <ucontext.h>

#include "agent/platform/host_signals.hpp"

namespace tailfin::agent {

// Whether threads get one from now on.
void WantSignalStacks(bool wanted);

// A handler with SA_ONSTACK runs on the thread's own stack if there is no other, and may need more
// room than ours has. So once the host has one, no thread gets ours, and the caller's is taken
// back.
void NoteHostAction(int signal, const SignalAction& action);
// Call it for each signal stack that the host sets itself.
void NoteHostStack(const stack_t& stack);
// False if a signal stack of the host's may have no room for the kernel's signal frame.
bool MaySampleOnSignalStack();
// Whether a sample that interrupts a handler of the host's could overflow that handler's stack. The
// kernel would then kill the process.
bool IsSignalStackCrowded();

void GiveSignalStack();
// This form is for a handler. It takes effect as the handler returns.
void GiveSignalStack(ucontext_t& context);
// Takes the stack from the calling thread, as when it ends.
void TakeBackSignalStack();
// Whether it is the one that the calling thread was given.
bool IsOwnSignalStack(const stack_t& stack);

// Frees the stacks of threads that ended without saying so. The link thread calls it.
void ReapSignalStacks();
void KeepOnlyOwnSignalStack();  // In a forked child. It makes no system call.

}  // namespace tailfin::agent
