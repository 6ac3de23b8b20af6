// Samples threads by their CPU time, and on counters. See stack.hpp for how stacks are taken.
//
// Any thread may call these, but no signal handler.
#pragma once

#include "agent/core/agent.hpp"
#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Samples at the full level, where the link thread makes the calls below.
Component& SamplerComponent();

// Starts sampling into the live stream. Perf events are used only if the link thread calls it.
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
// Finds the threads that have not said so. The link thread does that about every 100 ms.
void SampleNewThreads();

void ForgetParentsTimers();  // In a forked child. It makes no system call.
// Call it before the host adds a seccomp filter that would punish perf_event_open.
void StopOpeningPerfEvents();

// Call it before and after a thread is created (see reserved_signal.hpp), and when the handler must
// change its stack.
void KeepSampleSignal();

}  // namespace tailfin::agent
