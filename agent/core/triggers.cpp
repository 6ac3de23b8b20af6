#include "agent/core/triggers.hpp"
#include "format/wire/trigger_firing.hpp"

#include <bit>
#include <forward_list>

namespace tailfin::agent {
namespace {

using settings::Condition;
using wire::ThreadSlot;

// Never freed, since a thread may still be reading it.
struct Armed {
  settings::Trigger trigger;
  uint64_t key;
  wire::Ticks threshold;
};

// By their place in wire::Header::triggers. ArmTriggers stores an entry after it has reset the
// state in that place, and before any method or type has its bit.
constinit std::array<std::atomic<const Armed*>, wire::kMaxTriggers> armed{};
constinit std::atomic<EventType*> firing_type{nullptr};

const Armed& Intern(const Stream& stream, const settings::Trigger& trigger) {
  static auto& known = *new std::forward_list<Armed>;
  const uint64_t key = wire::KeyOf(trigger);
  const auto found = std::ranges::find(known, key, &Armed::key);
  if (found != known.end()) return *found;
  const bool is_timed = trigger.condition == Condition::kSlow;
  return known.emplace_front(Armed{trigger, key, is_timed ? stream.TicksIn(trigger.threshold) : 0});
}

template <class Test>
uint32_t Select(uint32_t triggers, const Test& test) {
  uint32_t selected = 0;
  for (triggers &= wire::kTriggerBits; triggers != 0; triggers &= triggers - 1) {
    const int place = std::countr_zero(triggers);
    const Armed* const entry = armed[place];
    if (entry != nullptr && test(*entry, place)) selected |= 1U << place;
  }
  return selected;
}

wire::TriggerState& StateAt(int place) { return current_thread->stream->header().triggers[place]; }

void Meet(const settings::Trigger& trigger, int place, const Scene& scene) {
  wire::TriggerState& state = StateAt(place);
  if (!wire::TryToFire(trigger, state, wire::SteadyNow())) return;
  ThreadSlot& slot = *scene.calls.slot;
  if ((trigger.actions & settings::kSuspendThread) != 0) slot.state |= ThreadSlot::kSuspended;
  if ((trigger.actions & settings::kResumeThread) != 0) slot.state &= ~ThreadSlot::kSuspended;
  if (trigger.OnlySwitches()) return;

  Circumstances circumstances{scene.writer.Now(), 0, scene.stack};
  if (scene.stack == 0 && scene.caller.argument != nullptr) {
    circumstances.stack = scene.caller.take(scene.writer, scene.caller.argument);
  }
  const Value values[] = {Text(trigger.text)};
  if (EventType* const type = firing_type) {
    scene.writer.EmitFor(scene.calls, *type, circumstances, values);
  }
  state.announced_time = wire::ReadNanos(CLOCK_REALTIME);
  ++state.announced;
}

}  // namespace

void ArmTriggers(Stream& stream, const settings::Settings& settings) {
  if (!settings.triggers.empty()) {
    firing_type = RegisterType({wire::kTriggerEventName, "Trigger", wire::kHasStack},
                               {{"condition", wire::FieldKind::kString}});
  }
  if (firing_type != nullptr) firing_type.load()->follows_thread = false;
  auto& states = stream.header().triggers;
  std::vector<const Armed*> wanted;
  wanted.reserve(settings.triggers.size());
  for (const settings::Trigger& trigger : settings.triggers)
    wanted.push_back(&Intern(stream, trigger));
  // One that stays keeps its place, and so its counts.
  for (size_t place = 0; place < armed.size(); ++place) {
    const Armed* const entry = armed[place];
    if (entry != nullptr && states[place].key == entry->key && std::erase(wanted, entry) != 0) {
      continue;
    }
    armed[place] = nullptr;
    states[place].key = 0;
  }
  for (size_t place = 0, next = 0; place < armed.size() && next < wanted.size(); ++place) {
    if (armed[place] != nullptr) continue;
    states[place].Reset(wanted[next]->key);
    armed[place] = wanted[next++];
  }
}

uint32_t TriggersOf(const settings::Spellings& method) {
  return Select(wire::kTriggerBits, [&](const Armed& entry, int /*place*/) {
    return entry.trigger.WatchesMethods() && method.Fit(entry.trigger.subject);
  });
}

uint32_t TriggersOfEvent(std::string_view type_name) {
  return Select(wire::kTriggerBits, [&](const Armed& entry, int /*place*/) {
    return entry.trigger.condition == Condition::kEvent && type_name != wire::kTriggerEventName &&
           settings::MatchesPattern(entry.trigger.subject, type_name);
  });
}

bool WantsStackOfThrow(uint32_t triggers) {
  return Select(triggers, [](const Armed& entry, int /*place*/) {
           return entry.trigger.condition == Condition::kThrows &&
                  (entry.trigger.actions & settings::kTakeStack) != 0;
         }) != 0;
}

bool OnlyCountCalls(uint32_t triggers) {
  return Select(triggers, [](const Armed& entry, int /*place*/) {
           return !entry.trigger.CountsCalls();
         }) == 0;
}

uint32_t CountCall(Stream& stream, uint32_t triggers) {
  return Select(triggers, [&](const Armed& entry, int place) {
    return entry.trigger.CountsCalls() &&
           ++stream.header().triggers[place].calls % (entry.trigger.threshold + 1) == 0;
  });
}

void MeetCounts(uint32_t triggers, const Scene& scene) {
  Select(triggers, [&](const Armed& entry, int place) {
    if (entry.trigger.CountsCalls()) Meet(entry.trigger, place, scene);
    return true;
  });
}

uint32_t TestEntry(uint32_t triggers, const Scene& scene) {
  MeetCounts(CountCall(*current_thread->stream, triggers), scene);
  return Select(triggers, [&](const Armed& entry, int place) {
    const Condition condition = entry.trigger.condition;
    if (condition == Condition::kEnters) Meet(entry.trigger, place, scene);
    return condition == Condition::kSlow || condition == Condition::kThrows ||
           condition == Condition::kReturns;
  });
}

void TestExit(uint32_t triggers, const Scene& scene, wire::OpenCall& call, wire::Ticks duration,
              bool has_thrown) {
  Select(triggers, [&](const Armed& entry, int place) {
    const Condition condition = entry.trigger.condition;
    const bool is_met = condition == Condition::kSlow
                            ? duration > entry.threshold && call.Claim(place)
                            : condition == (has_thrown ? Condition::kThrows : Condition::kReturns);
    if (is_met) Meet(entry.trigger, place, scene);
    return is_met;
  });
}

void TestEvent(uint32_t triggers, const Scene& scene) {
  Select(triggers, [&](const Armed& entry, int place) {
    const bool is_met = entry.trigger.condition == Condition::kEvent;
    if (is_met) Meet(entry.trigger, place, scene);
    return is_met;
  });
}

void TestFigure(Condition condition, double figure) {
  Select(wire::kTriggerBits, [&](const Armed& entry, int place) {
    if (entry.trigger.condition != condition ||
        figure <= static_cast<double>(entry.trigger.threshold))
      return false;
    Writer writer;
    if (writer) Meet(entry.trigger, place, {writer, current_thread->calls});
    return true;
  });
}

}  // namespace tailfin::agent
