// The signal that interrupts a running thread for a sample, and its handler.
//
// It is one that is ignored by default, so a straggler after exec or detach harms nobody. It is
// raised only by a thread's own CPU time or counters, so a waiting thread never sees EINTR.
#pragma once

#include <csignal>
#include <cstdint>

#include "format/wire/settings.hpp"

namespace tailfin::agent {

// Takes a signal that the host does not handle; 0 if there is none. Gives the one that it holds if
// the host has left that alone.
int TakeSampleSignal();
void ReleaseSampleSignal();

// Says what the signals stand for. `has_fine_clock` if perf events do the CPU sampling, and timers
// only add the time that those cannot see: the kernel's.
void SetSampleWeights(const wire::Settings& settings, bool has_fine_clock);

// The value for a CPU timer. Its first sample also carries `missed` nanoseconds.
sigval TimerValue(int64_t missed);

enum class PerfRole : uint8_t { kNone, kCpuClock, kCounter };
// False if the descriptor is too high to note.
bool SetPerfRole(int descriptor, PerfRole role);

}  // namespace tailfin::agent
