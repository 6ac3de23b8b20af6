// Notes the stack of a fault in shared memory, where the daemon finds it once the process is dead.
//
// A hook goes in front of the host's action, notes the fault, and then does what that action does.
// A fault that the host's handler survives is taken back, and that signal's handlers are left alone
// from then on: they belong to a runtime that faults on purpose. A JVM's are never hooked.
#pragma once

#include "agent/core/host_signals.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// One thread at a time calls these two.
void HookFaults(wire::Level level);
void UnhookFaults();
void ForgetParentsFaults();  // In a forked child. It makes no system call.

// Now or ever, since a host may have kept a hook's address.
bool HasHookedFaults();
bool IsFaultSignal(int signal);

// For those that the host has set before an attach. See MindHostsAction.
void MindHostsActions();
// After its action may have been changed past the next function.
void RefitFaultHook(int signal);
// sigaction for those signals, as the host would see it without the hooks.
int SetHostFaultAction(int signal, const SignalAction* action, SignalAction* previous);

}  // namespace tailfin::agent
