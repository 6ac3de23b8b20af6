// Samples threads by their CPU time, and on counters. See stack.hpp for how stacks are taken.
//
// Any thread may call these, but no signal handler.
#pragma once

#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// For the live stream. The link thread does this by itself, and only there are perf events used.
// `is_starting` says that the caller is the only thread of a new program or process.
void StartSampling(const settings::Settings& settings, bool is_starting);
// On return no timer is left, and the signal's action is what it was.
void StopSampling();
// Stops for good, and tells the daemon why it has to sample from outside.
void GiveUpSampling(wire::Hazard hazard);
wire::Hazard SamplingHazard();

// A thread that says when it starts is sampled from its first instruction, however short its life.
void SampleThisThread();
void StopSamplingThisThread();
// Finds the others. The link thread does that about every 100 ms.
void SampleNewThreads();

void ForgetParentsTimers();  // In a forked child. It makes no system call.
// Before a seccomp filter that would punish that call.
void StopOpeningPerfEvents();

// Call it before and after a thread is created (see reserved_signal.hpp), and when the handler must
// change its stack.
void KeepSampleSignal();

}  // namespace tailfin::agent
