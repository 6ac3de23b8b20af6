#include "agent/sampling/sampler.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/hazards.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/thread_end.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/reserved_signal.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/sample_sources.hpp"
#include "format/wire/levels.hpp"

namespace tailfin::agent {
namespace {

// A thread that an attach has borrowed must be back in its own code before its timer first fires.
constexpr int64_t kDelayOfFoundThread = 500'000;

std::string Explain(int error) {
  std::string reason = strerrordesc_np(error);
  switch (error) {
    case EACCES:
    case EPERM:
    case ENOSYS:
      return reason +
             "; allow perf_event_open in kernel.perf_event_paranoid (2 or less) and seccomp";
    case ENOENT:
    case EOPNOTSUPP:
      return "this machine has no such counter; page-faults works everywhere";
    case EMFILE:
      return reason + "; raise `ulimit -n`";
    case EAGAIN:
      return reason + "; raise `ulimit -i`";
    default:
      return reason;
  }
}

// A JVM's thread says twice that it starts, so this keeps the Threads::generation_ in which it
// first did.
constinit thread_local uint64_t announced_in = 0;

// The timer and the perf events of every thread. Host threads come here only as they start and end.
class Threads {
 public:
  void Arm(const settings::Settings& settings) {
    const std::lock_guard lock(mutex_);
    DisarmAll();
    settings_ = settings;
    has_link_ = IsOwnThread();
    wants_fine_clock_ =
        has_link_ && settings.cpu_interval != 0 && settings.cpu_interval < wire::TimerResolution();
    wants_counter_ = has_link_ && settings.counter != nullptr;
    may_open_perf_ = (wants_fine_clock_ || wants_counter_) && MayOpenPerfEvents(settings);
    SetSampleWeights(settings, wants_fine_clock_);
    signal_ = TakeSampleSignal(false);
  }

  void Disarm() {
    const std::lock_guard lock(mutex_);
    DisarmAll();
    signal_ = 0;
    ReleaseReservedSignal();
  }

  // The process has had one thread so far, unless libc has started some of its own.
  void KeepSignal() {
    const std::lock_guard lock(mutex_);
    if (signal_ == 0) return;
    const bool moves = signal_ != kSetIdSignal;
    for (auto& [id, thread] : threads_) {
      if (moves) DeleteTimer(std::exchange(thread.timer, -1));
    }
    signal_ = TakeSampleSignal(true);
    for (auto& [id, thread] : threads_) {
      if (moves && !thread.has_ended) StartTimer(id, thread, 0, 0);
    }
  }

  void StopOpeningPerfEvents() {
    const std::lock_guard lock(mutex_);
    may_open_perf_ = false;
  }

  // True if the next scan should come soon.
  bool Scan(bool is_first) {
    if (!IsArmed()) return false;
    // Listing is the costly part. If as many threads exist as are known, and those all live on,
    // there is no other.
    const std::vector<pid_t> known = ListKnown();
    const bool is_whole = !known.empty() && known.size() + IsOwnThread() == CountThreads();
    Findings found = is_whole ? Visit(ChooseToCheck(known), is_first) : Findings();
    if (!is_whole || found.has_ended_thread) {
      std::vector<pid_t> ids = ListOtherThreads();
      if (!IsOwnThread()) ids.push_back(gettid());  // Last, since it uses its delay meanwhile.
      found.has_new_thread |= Visit(ids, is_first).has_new_thread;
      ForgetEnded();
    }
    const std::lock_guard lock(mutex_);
    ReportTimerError();
    return found.has_new_thread;
  }

  void AddCallingThread() {
    const std::lock_guard lock(mutex_);
    if (signal_ == 0 || std::exchange(announced_in, generation_) == generation_) return;
    // An entry may be that of an earlier thread with this id.
    const auto entry = threads_.try_emplace(gettid()).first;
    Disarm(entry->second);
    entry->second = {.seen_in_scan = scan_};
    StartTimer(entry->first, entry->second, 0, 0);
    if (wants_fine_clock_ || wants_counter_) WakeLink();
    if (!has_link_) ReportTimerError();
  }

  // Timers count against a limit, so a thread's goes at once. Only the link thread can close the
  // rest, in a scan, which must not take the thread for a new one meanwhile.
  void RemoveCallingThread() {
    const std::lock_guard lock(mutex_);
    if (std::exchange(announced_in, 0) == generation_ && !has_link_) NoteUnsampledTimeOfThread();
    const auto entry = threads_.find(gettid());
    if (entry == threads_.end()) return;
    DeleteTimer(std::exchange(entry->second.timer, -1));
    entry->second.has_ended = true;
    if (!has_link_) threads_.erase(entry);
  }

 private:
  struct Thread {
    int timer = -1;
    int clock_event = -1;
    int counter_event = -1;
    bool tried_perf = false;
    bool has_ended = false;
    uint64_t seen_in_scan = 0;
  };

  struct Findings {
    bool has_new_thread = false;
    bool has_ended_thread = false;
  };

  bool IsArmed() {
    const std::lock_guard lock(mutex_);
    return signal_ != 0;
  }

  std::vector<pid_t> ListKnown() {
    const std::lock_guard lock(mutex_);
    std::vector<pid_t> ids;
    ids.reserve(threads_.size());
    for (const auto& [id, thread] : threads_) ids.push_back(id);
    return ids;
  }

  // Asking whether a thread lives takes a system call, so many threads take turns.
  std::vector<pid_t> ChooseToCheck(const std::vector<pid_t>& known) {
    constexpr size_t kMostAtOnce = 128;
    const std::lock_guard lock(mutex_);
    const auto has_ended = [](const auto& entry) { return entry.second.has_ended; };
    if (known.size() <= kMostAtOnce || wants_fine_clock_ || wants_counter_ ||
        std::ranges::any_of(threads_, has_ended)) {
      return known;
    }
    std::vector<pid_t> chosen(kMostAtOnce);
    for (pid_t& id : chosen) id = known[next_to_check_++ % known.size()];
    return chosen;
  }

  // The lock is taken for one thread at a time, so that none waits long to start.
  Findings Visit(const std::vector<pid_t>& ids, bool is_first) {
    {
      const std::lock_guard lock(mutex_);
      ++scan_;
    }
    Findings found;
    for (const pid_t id : ids) {
      const int64_t cpu_time = wire::ReadNanos(CpuClockOf(id));
      found.has_ended_thread |= cpu_time == 0;  // Or one that is yet to run.
      const std::lock_guard lock(mutex_);
      if (signal_ == 0) break;
      const auto [entry, is_new] = threads_.try_emplace(id);
      Thread& thread = entry->second;
      thread.seen_in_scan = scan_;
      found.has_new_thread |= is_new;
      if (thread.has_ended || (cpu_time == 0 && !is_new)) continue;
      if (is_new) StartTimer(id, thread, kDelayOfFoundThread, is_first ? 0 : cpu_time);
      if (IsOwnThread() && !std::exchange(thread.tried_perf, true)) OpenPerfEvents(id, thread);
    }
    return found;
  }

  void ForgetEnded() {
    const std::lock_guard lock(mutex_);
    std::erase_if(threads_, [&](auto& entry) {
      // A listing can skip a thread while others end.
      const bool has_ended =
          entry.second.seen_in_scan != scan_ && tgkill(getpid(), entry.first, 0) != 0;
      if (has_ended) Disarm(threads_.at(entry.first));
      return has_ended;
    });
  }

  void StartTimer(pid_t id, Thread& thread, int64_t delay, int64_t missed) {
    const Stream* const stream = Stream::Live();
    if (settings_.cpu_interval == 0 || stream == nullptr) return;
    const int64_t ordered = stream->header().cpu_interval;
    thread.timer = StartCpuTimer(id, signal_, ordered > 0 ? ordered : kIdleInterval, delay, missed);
    if (thread.timer < 0 && errno != EINVAL) timer_error_ = errno;  // EINVAL: it has just ended.
  }

  void ReportTimerError() {
    if (timer_error_ == 0 || std::exchange(has_reported_, true)) return;
    Notify("some threads are not sampled, for want of a timer: " + Explain(timer_error_));
  }

  int Open(pid_t id, PerfRole role) const {
    errno = EPERM;
    return may_open_perf_ ? OpenPerfEvent(id, signal_, role, settings_) : -1;
  }

  void OpenPerfEvents(pid_t id, Thread& thread) {
    if (wants_fine_clock_) {
      thread.clock_event = Open(id, PerfRole::kCpuClock);
      if (thread.clock_event < 0 && errno != ESRCH) {
        Notify("CPU sampling uses timers, which fire at most every " +
               settings::detail::FormatInterval(wire::TimerResolution()) + ": " + Explain(errno));
        wants_fine_clock_ = false;
        SetSampleWeights(settings_, false);
      }
    }
    if (wants_counter_) {
      thread.counter_event = Open(id, PerfRole::kCounter);
      if (thread.counter_event < 0 && errno != ESRCH) {
        const std::string who = errno == EMFILE ? "thread " + std::to_string(id) : "threads";
        Notify(who + " cannot count " + std::string(settings_.counter->name) + ": " +
               Explain(errno));
      }
    }
  }

  // Perf events are in the link thread's table of descriptors; elsewhere the numbers are the
  // host's.
  void Disarm(Thread& thread) {
    DeleteTimer(std::exchange(thread.timer, -1));
    for (int* const event : {&thread.clock_event, &thread.counter_event}) {
      if (*event >= 0) unused_events_.push_back(std::exchange(*event, -1));
    }
    if (!IsOwnThread()) return;
    for (const int event : std::exchange(unused_events_, {})) ClosePerfEvent(event);
  }

  void DisarmAll() {
    for (auto& [id, thread] : threads_) Disarm(thread);
    Thread none;
    Disarm(none);
    threads_.clear();
    timer_error_ = 0;
    has_reported_ = false;
    generation_ = ++generations;
  }

  static constinit inline uint64_t generations = 0;  // It goes on counting in a forked child.

  std::mutex mutex_;
  std::unordered_map<pid_t, Thread> threads_;
  std::vector<int> unused_events_;
  settings::Settings settings_;
  int signal_ = 0;
  bool has_link_ = false;
  bool wants_fine_clock_ = false;
  bool wants_counter_ = false;
  bool may_open_perf_ = false;
  uint64_t generation_ = 0;
  uint64_t scan_ = 0;
  size_t next_to_check_ = 0;
  int timer_error_ = 0;
  bool has_reported_ = false;
};

// StartSampling's store publishes it to starting threads. Never freed.
constinit std::atomic<Threads*> threads{nullptr};
// GiveUpSampling stores it and then stops; StartSampling starts and then loads it.
constinit std::atomic<wire::Hazard> sampling_hazard{wire::Hazard::kNone};

Threads* LiveThreads() { return Stream::Live() != nullptr ? threads.load() : nullptr; }

void TellHazard() {
  const Stream* const stream = Stream::Live();
  if (stream == nullptr) return;
  stream->header().hazard = sampling_hazard.load();
  stream->layout().AddToDoorbell(stream->layout().doorbell_level());
}

class Sampler final : public Component {
 public:
  void Configure(const settings::Settings& settings) override { StartSampling(settings, false); }
  void Stop() override { StopSampling(); }
  void Tick() override { SampleNewThreads(); }
};

constinit Sampler sampler;

}  // namespace

void StartSampling(const settings::Settings& settings, bool is_starting) {
  Stream::Live()->header().cpu_interval = settings.cpu_interval;
  if (settings.cpu_interval == 0 && settings.counter == nullptr) return StopSampling();
  if (sampling_hazard == wire::Hazard::kNone) {
    if (threads == nullptr) threads = new Threads;
    threads.load()->Arm(settings);
    if (is_starting) {
      GiveSignalStack();
      threads.load()->AddCallingThread();
    } else {
      threads.load()->Scan(true);
    }
  }
  if (sampling_hazard != wire::Hazard::kNone) GiveUpSampling(sampling_hazard);
}

void StopSampling() {
  Threads* const all = threads;
  all != nullptr ? all->Disarm() : ReleaseReservedSignal();
}

void GiveUpSampling(wire::Hazard hazard) {
  sampling_hazard = hazard;
  StopSampling();
  TellHazard();
}

wire::Hazard SamplingHazard() { return sampling_hazard; }

void SampleThisThread() {
  Threads* const live = LiveThreads();
  if (live == nullptr) return;
  const ErrnoKept errno_kept;
  GiveSignalStack();
  live->AddCallingThread();
  AskForThreadEnd(Context::kThread);
}

void StopSamplingThisThread() {
  if (Threads* const live = LiveThreads()) live->RemoveCallingThread();
}

void SampleNewThreads() {
  Threads* const live = LiveThreads();
  if (live != nullptr && live->Scan(false) && IsOwnThread()) TickSoon();
}

void ForgetParentsTimers() {
  threads = nullptr;
  ForgetParentsSamples();
}

void StopOpeningPerfEvents() {
  if (Threads* const live = LiveThreads()) live->StopOpeningPerfEvents();
}

void KeepSampleSignal() {
  if (Threads* const live = LiveThreads()) live->KeepSignal();
}

Component& SamplerComponent() { return sampler; }

}  // namespace tailfin::agent
