// The signal that interrupts a running thread for a sample, and its handler.
//
// It is one that is ignored by default, so a straggler after exec or detach harms nobody. It is
// raised only by a thread's own CPU time or counters, so a waiting thread never sees EINTR.
#pragma once

#include <csignal>
#include <cstdint>

#include "agent/core/host_signals.hpp"
#include "format/wire/settings.hpp"

namespace tailfin::agent {

// Takes a signal that the host does not handle, in the place of the one that it held; 0 if there is
// none. Nothing may be armed meanwhile.
int TakeSampleSignal();
// False once the host has set a handler for it.
bool HoldsSampleSignal();
void ReleaseSampleSignal();
void UnlockSampleSignal();  // In a forked child.

// Does the host's sigaction if it is for the sample signal. Our handler stays, and passes on the
// host's own signals, until the link thread has moved to another.
bool SetHostSampleAction(int signal, const SignalAction* action, SignalAction* previous);

// Timers expire only at the scheduler's tick, which comes this often.
int64_t TimerResolution();

// Says what the signals stand for. `has_fine_clock` if perf events do the CPU sampling, and timers
// only add the time that those cannot see: the kernel's.
void SetSampleWeights(const wire::Settings& settings, bool has_fine_clock);

// The value for a CPU timer. Its first sample also carries `missed` nanoseconds.
sigval TimerValue(int64_t missed);

enum class PerfRole : uint8_t { kNone, kCpuClock, kCounter };
// False if the descriptor is too high to note.
bool SetPerfRole(int descriptor, PerfRole role);

}  // namespace tailfin::agent
