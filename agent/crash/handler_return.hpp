// Tells the agent that a host's fault handler has returned, with no frame of the agent's below that
// handler. A handler that prints a backtrace would show such a frame, and the agent would get the
// blame for the crash.
#pragma once

#include <csignal>

namespace tailfin::agent {

// `context` is one that the kernel has made. It changes the handler's return address.
void WatchForReturn(void* context);
// This is then called when the host's handler returns, on the way back to the kernel.
void AfterFaultHandler(int signal);

// Copies the registers of a fault, with the program counter in the instruction that caused it.
void CopyFaultContext(const siginfo_t& info, const void* context, ucontext_t& copy);

}  // namespace tailfin::agent
