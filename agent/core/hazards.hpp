// What in a process rules out some of the agent, or all of it. The agent looks when it starts, and
// the hooks in agent/hooks tell it of what the host is about to change.
#pragma once

#include <sys/resource.h>

#include <string_view>

#include "common/settings/settings.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Under valgrind, and the sanitizers that would report the agent's uninstrumented code. Nothing of
// the agent may run there, so this calls no function that they intercept.
bool IsUnderChecker();

struct Allowance {
  wire::Level level = wire::Level::kFull;     // The highest.
  wire::Hazard hazard = wire::Hazard::kNone;  // Rules out timers.
  bool has_room_for_buffer = true;
  std::string_view reason = {};  // Why the level is lower.
};

// `has_own_events` if the process is a JVM or uses the API, and so has asked to be recorded.
Allowance Survey(const settings::Settings& settings, bool is_attach, bool has_own_events);
// By this one limit alone.
Allowance AllowanceUnder(int resource, rlim_t limit);
Allowance AllowanceUnderLimits();

// False beside a sanitizer's runtime, a debugger or Go, which must be the first to see a signal.
bool MayHandleSignals();

// The host has added a seccomp filter that does the agent no harm.
void NoteHarmlessFilter();
// For the next program's `checked-filters`; -1 if that needs no change.
int64_t CountCheckedFilters();
bool MayOpenPerfEvents(const settings::Settings& settings);

}  // namespace tailfin::agent
