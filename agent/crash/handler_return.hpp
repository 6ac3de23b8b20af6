// Tells the agent that a host's fault handler has returned, with no frame of the agent's below that
// handler. A handler that prints a backtrace would show such a frame, and the agent would get the
// blame for the crash.
#pragma once

namespace tailfin::agent {

// `context` is one that the kernel has made. It changes the return address in that signal frame.
void WatchForReturn(void* context);
// This is then called when the host's handler returns, on the way back to the kernel.
void AfterFaultHandler(int signal);

}  // namespace tailfin::agent
