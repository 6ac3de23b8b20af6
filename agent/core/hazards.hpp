// A hazard is something in a process that rules out some of the agent, or all of it. The agent
// looks when it starts, and the hooks in agent/hooks tell it of what the host is about to change.
#pragma once

#include <sys/resource.h>

#include <string_view>

#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// True under valgrind, and under the sanitizers that would report the agent's uninstrumented code.
// Nothing of the agent may run there, so this calls no function that they intercept.
bool IsUnderChecker();

// How much of the agent the hazards allow.
struct Allowance {
  wire::Level level = wire::Level::kFull;     // The highest level that is safe.
  wire::Hazard hazard = wire::Hazard::kNone;  // Any but kNone rules out timers.
  bool has_room_for_buffer = true;
  std::string_view reason = {};  // Why the level is lower.
};

// Looks for every hazard. `has_own_events` is true if the process is a JVM or uses the API, and so
// has asked to be recorded.
Allowance CheckHazards(const settings::Settings& settings, bool is_attach, bool has_own_events);
// These two consider only resource limits: the one given, or all that are in force.
Allowance AllowanceUnder(int resource, rlim_t limit);
Allowance AllowanceUnderLimits();

bool HasSeccompFilter();

// False beside a sanitizer's runtime, a debugger or Go, which must be the first to see a signal.
bool MayHandleSignals();

// The host has added a seccomp filter that does the agent no harm.
void NoteHarmlessFilter();
// Gives the `checked-filters` setting for a program that the host starts, or -1 if that needs no
// change.
int64_t CountCheckedFilters();
bool MayOpenPerfEvents(const settings::Settings& settings);

}  // namespace tailfin::agent
