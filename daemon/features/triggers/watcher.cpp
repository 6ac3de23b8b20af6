#include "daemon/features/triggers/watcher.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>

#include "common/process/procfs.hpp"
#include "daemon/ingest/process_facts.hpp"
#include "daemon/runtime/log.hpp"
#include "format/wire/trigger_firing.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

using settings::Condition;
using wire::ThreadSlot;

constexpr model::Nanos kPollInterval = 20 * model::kMillisecond;
constexpr model::Nanos kLongestPollInterval = 100 * model::kMillisecond;
// What other threads and the JVM find out takes a moment to reach the recording.
constexpr model::Nanos kTimeToInspect = 2 * model::kSecond;
// Events are timed by another clock than firings, and the one that fired must be in the window.
constexpr model::Nanos kClockSlack = 10 * model::kMillisecond;
constexpr size_t kResidentPages = 24;  // In proc(5).

// These are how processes are asked to end.
bool IsOrdinaryEnd(int signal) {
  return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE;
}

void Switch(uint32_t actions, ThreadSlot& slot) {
  if ((actions & settings::kSuspendThread) != 0) slot.state |= ThreadSlot::kSuspended;
  if ((actions & settings::kResumeThread) != 0) slot.state &= ~ThreadSlot::kSuspended;
}

}  // namespace

Watcher::Watcher(EventLoop& loop, Repository& repository, Subject subject, StreamRecorder& recorder,
                 Inspector& inspector)
    : loop_(loop),
      repository_(repository),
      subject_(std::move(subject)),
      recorder_(recorder),
      inspector_(inspector) {
  if (subject_.memory) clock_.emplace(subject_.memory->clock());
}

void Watcher::Start() {
  for (const control::Snapshot& snapshot : repository_.ListSnapshots()) {
    if (!snapshot.is_complete() && snapshot.stream().id() == subject_.stream) {
      CompleteAt(snapshot.number(), snapshot.to());
    }
  }
}

void Watcher::Configure(const settings::Settings* settings) {
  is_detached_ = settings == nullptr;
  const std::vector<Watch> earlier = std::exchange(watches_, {});
  if (is_detached_) return;
  for (const settings::Trigger& trigger : settings->triggers) {
    const uint64_t key = wire::KeyOf(trigger);
    const auto known = std::ranges::find(earlier, key, &Watch::key);
    watches_.push_back(known != earlier.end() ? *known : Watch{trigger, key});
  }
  Schedule(0);
}

int Watcher::PlaceOf(const Watch& watch) const {
  for (int place = 0; subject_.memory && place < int{wire::kMaxTriggers}; ++place) {
    if (subject_.memory->header().triggers[place].key == watch.key) return place;
  }
  return -1;
}

wire::TriggerState& Watcher::StateOf(const Watch& watch) const {
  const int place = PlaceOf(watch);
  return place < 0 ? *watch.own_state : subject_.memory->header().triggers[place];
}

std::vector<Watcher::Count> Watcher::Counts() {
  std::vector<Count> counts;
  counts.reserve(watches_.size());
  for (const Watch& watch : watches_) counts.push_back({watch.trigger, StateOf(watch).fired});
  return counts;
}

void Watcher::Schedule(model::Nanos delay) {
  if (watches_.empty() || std::exchange(is_scheduled_, true)) return;
  loop_.After(delay, [weak = weak_from_this()] {
    const auto self = weak.lock();
    if (!self) return;
    self->is_scheduled_ = false;
    const int64_t start = wire::SteadyNow();
    self->Poll();
    self->Schedule(
        std::clamp(50 * (wire::SteadyNow() - start), kPollInterval, kLongestPollInterval));
  });
}

void Watcher::Poll() {
  const int64_t now = wire::SteadyNow();
  for (Watch& watch : watches_) {
    wire::TriggerState& state = StateOf(watch);
    // Firings that came between two polls would give the same snapshot, but each is owed one.
    const uint64_t announced = state.announced;
    const uint64_t fresh = announced - state.acted_on.exchange(announced);
    for (uint64_t count = 0; count < std::min<uint64_t>(fresh, 4); ++count) {
      Act(watch.trigger, std::clamp<model::Nanos>(state.announced_time, 0, model::Now()));
    }
    const Condition condition = watch.trigger.condition;
    if (const int place = PlaceOf(watch); condition == Condition::kSlow && place >= 0) {
      clock_->Update();
      FindHangingCalls(watch, place, *clock_);
    } else if (now >= watch.next_reading) {
      watch.next_reading =
          now + (condition == Condition::kRss ? kLongestPollInterval : model::kSecond);
      if (condition == Condition::kCallsPerSecond) state.calls = 0;
      if (IsOverThreshold(watch, now)) Meet(watch, nullptr);
    }
  }
}

void Watcher::FindHangingCalls(const Watch& watch, int place, const TickConverter& clock) {
  const model::Nanos latest_start = model::Now() - watch.trigger.threshold;
  size_t frames_left = wire::kCallArenaSize / sizeof(wire::OpenCall);
  subject_.memory->layout().ForEachSlot([&](ThreadSlot& slot) {
    if (slot.depth == 0) return;
    for (wire::OpenCall& call : UntrustedFrames(*subject_.memory, slot)) {
      const wire::Ticks start = std::atomic_ref(call.start).load();
      if (frames_left == 0 || start == 0 || clock.ToTime(start) > latest_start) break;
      --frames_left;
      // The last test is against a newer call that has taken the frame meanwhile.
      if ((call.roles >> place & 1) == 0 || call.method == 0 ||
          std::atomic_ref(call.start).load() != start) {
        continue;
      }
      if (call.Claim(place)) Meet(watch, &slot);
    }
  });
}

bool Watcher::IsOverThreshold(Watch& watch, int64_t now) const {
  if (watch.trigger.condition == Condition::kRss) {
    const auto stat = ProcessStat::Read(subject_.pid);
    return stat && stat->Field(kResidentPages) * getpagesize() >
                       static_cast<uint64_t>(watch.trigger.threshold);
  }
  clockid_t clock = 0;
  if (watch.trigger.condition != Condition::kCpu ||
      clock_getcpuclockid(subject_.pid, &clock) != 0) {
    return false;
  }
  const int64_t before = std::exchange(watch.cpu_time, wire::ReadNanos(clock));
  const int64_t passed = now - std::exchange(watch.cpu_time_at, now);
  return before >= 0 && 100 * (watch.cpu_time - before) / passed > watch.trigger.threshold;
}

// Without a thread, the condition is the whole process's, and so are the actions.
void Watcher::Meet(const Watch& watch, ThreadSlot* thread) {
  const settings::Trigger& trigger = watch.trigger;
  if (!wire::TryToFire(trigger, StateOf(watch), wire::SteadyNow())) return;
  if (thread != nullptr) {
    Switch(trigger.actions, *thread);
  } else if (subject_.memory) {
    subject_.memory->layout().ForEachSlot([&](ThreadSlot& slot) { Switch(trigger.actions, slot); });
  }
  if (trigger.OnlySwitches()) return;
  const wire::TraceId thread_id = thread != nullptr ? thread->thread.load() : 0;
  inspector_.NoteFiring(trigger.text, thread_id);
  if ((trigger.actions & (settings::kTakeStack | settings::kListThreads)) == settings::kTakeStack) {
    inspector_.ListThreads(thread != nullptr ? static_cast<pid_t>(thread->os_id) : 0, thread_id);
  }
  Act(trigger, model::Now());
}

void Watcher::Act(const settings::Trigger& trigger, model::Nanos time) {
  if ((trigger.actions & settings::kTakeSnapshot) != 0) {
    const bool inspects =
        (trigger.actions & (settings::kTakeStack | settings::kListThreads | settings::kListHeap)) !=
        0;
    const model::Nanos end =
        time + std::max(trigger.after, inspects ? kTimeToInspect : kClockSlack);
    const uint64_t snapshot = repository_.BeginSnapshot(subject_.stream, trigger.text, time,
                                                        {time - trigger.before, end});
    if (snapshot != 0) {
      LogInfo("a snapshot is taken", {{"pid", subject_.pid},
                                      {"trigger", trigger.text},
                                      {"snapshot", static_cast<int64_t>(snapshot)}});
      Collect(snapshot, false);
      CompleteAt(snapshot, end);
    }
  }
  if ((trigger.actions & settings::kListThreads) != 0) inspector_.ListThreads();
  if ((trigger.actions & settings::kListHeap) != 0) inspector_.ListHeap();
}

void Watcher::CompleteAt(uint64_t snapshot, model::Nanos time) {
  loop_.After(std::max<model::Nanos>(time - model::Now(), 0), [weak = weak_from_this(), snapshot] {
    if (const auto self = weak.lock()) self->Collect(snapshot, true);
  });
}

// The chunk is sealed at the end, or the linked file would grow with events of no concern.
void Watcher::Collect(uint64_t snapshot, bool completes, std::function<void()> done) {
  const std::vector<control::Snapshot> known = repository_.ListSnapshots(snapshot);
  recorder_.Flush({.done =
                       [&loop = loop_, &repository = repository_, snapshot, completes,
                        done = std::move(done)](const Flushed& flushed) {
                         if (flushed.stream) {
                           repository.UpdateSnapshot(snapshot, *flushed.stream, flushed.open_calls,
                                                     completes);
                         }
                         loop.Post(done);
                       },
                   .seals = completes,
                   .until = known.empty() ? INT64_MAX : known[0].to()});
}

void Watcher::End(Moment moment, int noted_signal) {
  // What a dying process announced last is the likeliest to matter.
  std::erase_if(watches_,
                [](const Watch& watch) { return watch.trigger.condition >= Condition::kCpu; });
  Poll();
  watches_.clear();
  if (moment != Moment::kEnd || is_detached_ || !*subject_.pidfd || !IsReadable(*subject_.pidfd)) {
    return;
  }
  const model::Nanos now = model::Now();
  std::string reason;
  std::optional<int> status = FindWaitStatus(subject_.pid, *subject_.pidfd);
  if (!status && noted_signal != 0) status = W_EXITCODE(0, noted_signal);
  if (status) {
    if (!WIFSIGNALED(*status) || IsOrdinaryEnd(WTERMSIG(*status))) return;
    const char* const name = sigabbrev_np(WTERMSIG(*status));
    reason = name != nullptr ? fmt::format("killed by SIG{}", name)
                             : fmt::format("killed by signal {}", WTERMSIG(*status));
  } else {
    // Before Linux 6.15 a quick parent takes the status away. Short-lived children often end in
    // _exit, so only a process that had settled counts.
    const bool has_settled = now - began_ > 10 * model::kSecond;
    if (!has_settled || !subject_.memory || subject_.memory->header().has_called_exit != 0) return;
    reason = "ended without calling exit";
  }
  repository_.BeginSnapshot(subject_.stream, reason, now,
                            {now - settings::Trigger().before, now + 60 * model::kSecond});
}

}  // namespace tailfin::daemon
