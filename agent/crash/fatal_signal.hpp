// Notes the stack of a fault in shared memory, where the daemon finds it once the process is dead.
//
// A hook goes in front of the host's action, notes the fault, and then does what that action does.
// If the host's handler survives the fault, the note is withdrawn, and that signal's handlers are
// left alone from then on: they belong to a runtime that faults on purpose. A JVM's are never
// hooked.
#pragma once

#include "agent/core/agent.hpp"
#include "agent/platform/host_signals.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Keeps the hooks in place at the full level.
Component& CrashHandler();

// One thread at a time calls these two.
void HookFaults(wire::Level level);
void UnhookFaults();
void ForgetParentsFaults();  // In a forked child. It makes no system call.

// True if a hook has ever been installed, since a host may have kept its address.
bool HasHookedFaults();
bool IsFaultSignal(int signal);

// Calls NoteHostAction for the actions that the host has set before an attach.
void NoteHostActions();
// Call it after libc has changed the signal's action without passing SetHostFaultAction.
void UpdateFaultHook(int signal);
// This is sigaction for the fault signals, as the host would see it without the hooks.
int SetHostFaultAction(int signal, const SignalAction* action, SignalAction* previous);

}  // namespace tailfin::agent
