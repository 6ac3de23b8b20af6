// How much of Tailfin is in a process. Threads, timers, signals and large mappings each break some
// real program, so a process gets the lowest level that its settings allow.
#pragma once

#include <algorithm>
#include <ctime>

#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::wire {

// The tools put one of these before the options of `tailfin_attach`. Without any, the caller is
// the program itself, which wants the full agent for its own events.
inline constexpr std::string_view kLightestLevel = "@lightest ";
inline constexpr std::string_view kPassiveLevel = "@passive ";
inline constexpr std::string_view kFullLevel = "@full ";

// Timers expire only at the scheduler's tick, which is also the step of the coarse clock.
inline int64_t TimerResolution() {
  timespec step{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &step);
  return step.tv_nsec;
}

// The reading from which a program's CPU time counts, if its agent came with it and reads `used`.
// The time until then is the kernel's and the loader's, unless it is so long that the process must
// have run another program first, which was not recorded.
inline int64_t CpuTimeBeforeProgram(int64_t used) { return used <= 100'000'000 ? 0 : used; }

// False where the daemon sees the condition and can do all of the actions by itself, and for those
// that only a JVM can meet, which has the full agent in any case.
inline bool NeedsFullAgent(const settings::Trigger& trigger) {
  return trigger.condition <= settings::Condition::kEvent ||
         (trigger.actions & (settings::kSuspendThread | settings::kResumeThread)) != 0;
}

// Whether only the full agent can record what they ask for.
inline bool NeedsProbes(const settings::Settings& settings) {
  return settings.alloc_interval != 0 || settings.leaks || settings.lock_threshold ||
         !settings.trace.empty() || !settings.within.empty() ||
         std::ranges::any_of(settings.triggers, NeedsFullAgent);
}

// The same for a JVM.
inline bool NeedsAgentInJvm(const settings::Settings& settings) {
  using enum settings::Condition;
  const auto is_about_heap = [](const settings::Trigger& trigger) {
    return trigger.condition >= kHeap && trigger.condition <= kGc;
  };
  return NeedsProbes(settings) || settings.holders || settings.exceptions ||
         !settings.profile.empty() || !settings.jdk_events.empty() ||
         std::ranges::any_of(settings.triggers, is_about_heap);
}

// For a native process that does not use the API. `daemon_samples` is true where the daemon has
// made kPassiveMark.
inline Level LevelFor(const settings::Settings& settings, bool daemon_samples) {
  // A counter's samples come in bursts, whose copies of stacks would overflow the daemon's rings.
  if (NeedsProbes(settings) || settings.counter != nullptr) return Level::kFull;
  if (daemon_samples || settings.cpu_interval == 0) return Level::kPassive;
  // Perf events are descriptors, which only the agent's thread can keep out of the host's sight.
  const bool needs_perf = settings.cpu_interval < TimerResolution();
  return needs_perf || !settings.threads.empty() ? Level::kFull : Level::kSampling;
}

}  // namespace tailfin::wire
