// How the agent and the daemon agree that a trigger fires, through its TriggerState.
#pragma once

#include "common/settings/triggers.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::wire {

// What TriggerState::key holds for it.
inline uint64_t KeyOf(const settings::Trigger& trigger) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : settings::FormatTrigger(trigger)) hash = (hash ^ uint8_t(c)) * 0x100000001b3;
  return hash | 1;
}

// Call it each time the condition is met, from either side. True if the trigger fires now, in which
// case the caller acts and then announces it in `state.announced`. Times are of CLOCK_MONOTONIC.
inline bool TryToFire(const settings::Trigger& trigger, TriggerState& state, int64_t now) {
  if (state.met.fetch_add(1) < static_cast<uint64_t>(trigger.skip)) return false;
  if (trigger.cooldown != 0) {
    int64_t quiet_until = state.quiet_until;
    if (now < quiet_until ||
        !state.quiet_until.compare_exchange_strong(quiet_until, now + trigger.cooldown)) {
      return false;
    }
  }
  for (uint64_t fired = state.fired;
       trigger.limit == 0 || fired < static_cast<uint64_t>(trigger.limit);) {
    if (state.fired.compare_exchange_weak(fired, fired + 1)) return true;
  }
  return false;
}

}  // namespace tailfin::wire
