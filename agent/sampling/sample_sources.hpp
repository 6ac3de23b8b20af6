// What raises the sample signal on one thread: a timer on its CPU time, and perf events.
#pragma once

#include <sys/types.h>

#include <cstdint>

#include "agent/sampling/sample_signal.hpp"

namespace tailfin::agent {

clockid_t CpuClockOf(pid_t thread);

// These give an id, or -1 and errno.
// The timer's first expiry comes after `delay`, and also stands for that and for `missed`.
int StartCpuTimer(pid_t thread, int signal, int64_t interval, int64_t delay, int64_t missed);
void DeleteTimer(int timer);

// Only the link thread calls these, since the descriptor is in its private table.
int OpenPerfEvent(pid_t thread, int signal, PerfRole role, const settings::Settings& settings);
void ClosePerfEvent(int descriptor);

}  // namespace tailfin::agent
