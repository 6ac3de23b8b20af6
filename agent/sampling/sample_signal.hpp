// The handler that takes a sample when a timer or a perf event interrupts a running thread.
//
// Only a thread's own CPU time or counters raise the signal, so a waiting thread never sees EINTR.
#pragma once

#include <csignal>
#include <cstdint>

#include "common/settings/settings.hpp"

namespace tailfin::agent {

// Puts the handler on a signal of reserved_signal.hpp, and gives that.
int TakeSampleSignal(bool expects_threads);
// Returns once no other thread is in the handler, or after a second.
void AwaitSampleHandlers();
void ForgetParentsSamples();  // In a forked child.
// For a thread that has had a timer all its life, as it ends. The daemon would otherwise take the
// time that short threads leave unsampled for a sign of threads that the agent has not seen.
void NoteUnsampledTimeOfThread();

// Says how much CPU time, or how many counts, each signal stands for. `has_fine_clock` is true if
// perf events do the CPU sampling, and timers only add the time that those cannot see: the
// kernel's. The interval is wire::Header's.
void SetSampleWeights(const settings::Settings& settings, bool has_fine_clock);

// While the daemon has ordered no samples, timers go on at this interval to hear the next order.
inline constexpr int64_t kIdleInterval = 100'000'000;

// Gives the signal value for a CPU timer, whose first sample also carries `missed` nanoseconds.
sigval TimerValue(int64_t missed);

enum class PerfRole : uint8_t { kNone, kCpuClock, kCounter };
// Tells the handler what a perf event's signals mean. Gives false if the descriptor is too high.
bool SetPerfRole(int descriptor, PerfRole role);

}  // namespace tailfin::agent
