#include "daemon/features/triggers/watcher.hpp"

#include "common/process/process_clock.hpp"
#include "common/process/procfs.hpp"
#include "daemon/ingest/thread_slots.hpp"
#include "format/wire/trigger_firing.hpp"

namespace tailfin::daemon {
namespace {

using settings::Condition;
using wire::ThreadSlot;

constexpr model::Nanos kRssInterval = 100 * model::kMillisecond;
// What other threads and the JVM find out takes a moment to reach the recording.
constexpr model::Nanos kTimeToInspect = 2 * model::kSecond;
// Events are timed by another clock than firings, and the one that fired must be in the window.
constexpr model::Nanos kClockSlack = 10 * model::kMillisecond;
constexpr size_t kResidentPages = 24;  // In proc(5).

void Switch(uint32_t actions, ThreadSlot& slot) {
  if ((actions & settings::kSuspendThread) != 0) slot.state |= ThreadSlot::kSuspended;
  if ((actions & settings::kResumeThread) != 0) slot.state &= ~ThreadSlot::kSuspended;
}

}  // namespace

Watcher::Watcher(pid_t pid, const SharedMemory* memory, Actions& actions, const Clock& clock)
    : pid_(pid), memory_(memory), actions_(actions), clock_(clock) {
  if (memory != nullptr) ticks_.emplace(memory->clock());
}

void Watcher::Configure(const std::vector<settings::Trigger>& triggers) {
  const std::vector<Watch> earlier = std::exchange(watches_, {});
  for (const settings::Trigger& trigger : triggers) {
    const uint64_t key = wire::KeyOf(trigger);
    const auto known = std::ranges::find(earlier, key, &Watch::key);
    watches_.push_back(known != earlier.end() ? *known : Watch{trigger, key});
  }
}

void Watcher::RecallFiring(const std::string& condition, model::Nanos time) {
  for (const Watch& watch : watches_) {
    if (watch.trigger.text != condition) continue;
    wire::TriggerState& state = *watch.own_state;
    state.met = watch.trigger.skip + ++state.fired;
    state.quiet_until = clock_.SteadyNow() - (clock_.Now() - time) + watch.trigger.cooldown;
  }
}

int Watcher::PlaceOf(const Watch& watch) const {
  for (int place = 0; memory_ && place < int{wire::kMaxTriggers}; ++place) {
    if (memory_->header().triggers[place].key == watch.key) return place;
  }
  return -1;
}

wire::TriggerState& Watcher::StateOf(const Watch& watch) const {
  const int place = PlaceOf(watch);
  return place < 0 ? *watch.own_state : memory_->header().triggers[place];
}

std::vector<Watcher::Count> Watcher::Counts() const {
  std::vector<Count> counts;
  counts.reserve(watches_.size());
  for (const Watch& watch : watches_) counts.push_back({watch.trigger, StateOf(watch).fired});
  return counts;
}

void Watcher::Poll() {
  const int64_t now = clock_.SteadyNow();
  for (Watch& watch : watches_) {
    wire::TriggerState& state = StateOf(watch);
    // Firings that came between two polls would give the same snapshot, but each is owed one.
    const uint64_t announced = state.announced;
    const uint64_t fresh = announced - state.acted_on.exchange(announced);
    for (uint64_t count = 0; count < std::min<uint64_t>(fresh, 4); ++count) {
      Act(watch.trigger, std::clamp<model::Nanos>(state.announced_time, 0, clock_.Now()));
    }
    const Condition condition = watch.trigger.condition;
    if (const int place = PlaceOf(watch); condition == Condition::kSlow && place >= 0) {
      ticks_->Update();
      FindHangingCalls(watch, place, *ticks_);
    } else if (condition == Condition::kDeadlock) {
      if (actions_.HasNewDeadlock()) OnConditionMet(watch, nullptr);
    } else if (now >= watch.next_reading) {
      watch.next_reading = now + (condition == Condition::kRss ? kRssInterval : model::kSecond);
      if (condition == Condition::kCallsPerSecond) state.calls = 0;
      if (IsOverThreshold(watch, now)) OnConditionMet(watch, nullptr);
    }
  }
}

void Watcher::FindHangingCalls(const Watch& watch, int place, const TickConverter& ticks) {
  const model::Nanos latest_start = clock_.Now() - watch.trigger.threshold;
  size_t frames_left = wire::kCallArenaSize / sizeof(wire::OpenCall);
  memory_->layout().ForEachSlot([&](ThreadSlot& slot) {
    if (slot.depth == 0) return;
    for (wire::OpenCall& call : UntrustedFrames(*memory_, slot)) {
      const wire::Ticks start = std::atomic_ref(call.start).load();
      if (frames_left == 0 || start == 0 || ticks.ToTime(start) > latest_start) break;
      --frames_left;
      // The last test is against a newer call that has taken the frame meanwhile.
      if ((call.roles >> place & 1) == 0 || call.method == 0 ||
          std::atomic_ref(call.start).load() != start) {
        continue;
      }
      if (call.Claim(place)) OnConditionMet(watch, &slot);
    }
  });
}

bool Watcher::IsOverThreshold(Watch& watch, int64_t now) const {
  if (watch.trigger.condition == Condition::kRss) {
    const auto stat = ProcessStat::Read(pid_);
    return stat && stat->Field(kResidentPages) * getpagesize() >
                       static_cast<uint64_t>(watch.trigger.threshold);
  }
  const auto cpu_time =
      watch.trigger.condition == Condition::kCpu ? ReadCpuTime(pid_) : std::nullopt;
  if (!cpu_time) return false;
  const int64_t before = std::exchange(watch.cpu_time, *cpu_time);
  const int64_t passed = now - std::exchange(watch.cpu_time_at, now);
  return before >= 0 && 100 * (watch.cpu_time - before) / passed > watch.trigger.threshold;
}

// Without a thread, the condition is the whole process's, and so are the actions.
void Watcher::OnConditionMet(const Watch& watch, ThreadSlot* thread) {
  const settings::Trigger& trigger = watch.trigger;
  if (!wire::TryToFire(trigger, StateOf(watch), clock_.SteadyNow())) return;
  if (thread != nullptr) {
    Switch(trigger.actions, *thread);
  } else if (memory_) {
    memory_->layout().ForEachSlot([&](ThreadSlot& slot) { Switch(trigger.actions, slot); });
  }
  if (trigger.OnlySwitches()) return;
  const wire::TraceId thread_id = thread != nullptr ? thread->thread.load() : 0;
  actions_.NoteFiring(trigger.text, thread_id);
  if ((trigger.actions & (settings::kTakeStack | settings::kListThreads)) == settings::kTakeStack) {
    actions_.ListThreads(thread != nullptr ? static_cast<pid_t>(thread->os_id) : 0, thread_id);
  }
  Act(trigger, clock_.Now());
}

void Watcher::Act(const settings::Trigger& trigger, model::Nanos time) {
  if ((trigger.actions & settings::kTakeSnapshot) != 0) {
    const bool inspects = (trigger.actions & (settings::kTakeStack | settings::kListThreads |
                                              settings::kListHeap | settings::kFindHolders)) != 0;
    const model::Nanos end =
        time + std::max(trigger.after, inspects ? kTimeToInspect : kClockSlack);
    actions_.TakeSnapshot(trigger.text, time, {time - trigger.before, end});
  }
  if ((trigger.actions & settings::kListThreads) != 0) actions_.ListThreads(0, 0);
  if ((trigger.actions & settings::kListHeap) != 0) actions_.ListHeap();
  if ((trigger.actions & settings::kFindHolders) != 0) actions_.FindHolders();
}

void Watcher::PollForLastTime() {
  // The process can no longer be read.
  std::erase_if(watches_,
                [](const Watch& watch) { return watch.trigger.condition >= Condition::kCpu; });
  Poll();
  watches_.clear();
}

}  // namespace tailfin::daemon
