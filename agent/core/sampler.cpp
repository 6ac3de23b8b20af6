#include "agent/core/sampler.hpp"

#include <pthread.h>

#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/os_threads.hpp"
#include "agent/core/short_threads.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/signal_stack.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/thread_probes.hpp"

namespace tailfin::agent {
namespace {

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

// The probes of every thread. Host threads come here only as they start and end.
class Threads {
 public:
  void Arm(const wire::Settings& settings, int signal) {
    const std::lock_guard lock(mutex_);
    for (auto& [id, thread] : threads_) Disarm(thread);
    // The daemon goes on with the threads that it has taken over, for as long as any is sampled.
    std::erase_if(threads_,
                  [&](const auto& entry) { return signal == 0 || !entry.second.is_handed_over; });
    settings_ = settings;
    signal_ = signal;
    wants_fine_clock_ = settings.cpu_interval != 0 && settings.cpu_interval < TimerResolution();
    if (signal != 0) SetSampleWeights(settings, wants_fine_clock_);
  }

  // True if the next scan should come soon.
  bool Scan(bool is_first) {
    // Listing is the costly part. If as many threads exist as are known, and those all live on,
    // there is no other.
    const std::vector<pid_t> known = ListKnown();
    const bool is_whole = !known.empty() && known.size() == CountOtherThreads();
    Findings found = is_whole ? Visit(known, is_first) : Findings();
    if (!is_whole || found.has_ended_thread) {
      found.wants_next_soon |= Visit(ListOtherThreads(), is_first).wants_next_soon;
      ForgetEnded();
    }
    const std::lock_guard lock(mutex_);
    if (const int error = std::exchange(timer_error_, 0); error != 0) {
      Notify("some threads are not sampled, for want of a timer: " + Explain(error));
    }
    return found.wants_next_soon;
  }

  void AddCallingThread() {
    const std::lock_guard lock(mutex_);
    if (signal_ == 0) return;
    const auto [entry, is_new] = threads_.try_emplace(gettid());
    Thread& thread = entry->second;
    thread.seen_in_scan = scan_;
    if (is_new) NoteThreadStart();
    if (is_new || std::exchange(thread.has_ended, false)) StartTimer(entry->first, thread, 0);
    if (wants_fine_clock_ || settings_.counter != nullptr) WakeLink();
  }

  // Timers count against a limit, so a thread's goes at once. The rest waits for a scan, which must
  // not take it for a new one meanwhile.
  void RemoveCallingThread() {
    const std::lock_guard lock(mutex_);
    const auto entry = threads_.find(gettid());
    if (entry == threads_.end()) return;
    DeleteTimer(std::exchange(entry->second.timer, -1));
    entry->second.has_ended = true;
  }

  // As the argument of an `observe` message.
  std::string ListHandedOver() {
    const std::lock_guard lock(mutex_);
    std::string list;
    for (const auto& [id, thread] : threads_) {
      if (thread.is_handed_over) list.append(std::to_string(id)).append(" ");
    }
    return list;
  }

 private:
  struct Thread {
    int timer = -1;
    int clock_event = -1;
    int counter_event = -1;
    bool tried_perf = false;
    bool has_ended = false;
    bool is_handed_over = false;
    bool was_blocking = false;
    int64_t check_mask_at = 0;  // In its own CPU time.
    uint64_t seen_in_scan = 0;
  };

  struct Findings {
    bool wants_next_soon = false;
    bool has_ended_thread = false;
  };

  std::vector<pid_t> ListKnown() {
    const std::lock_guard lock(mutex_);
    std::vector<pid_t> ids;
    ids.reserve(threads_.size());
    for (const auto& [id, thread] : threads_) ids.push_back(id);
    return ids;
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
      const auto [entry, is_new] = threads_.try_emplace(id);
      Thread& thread = entry->second;
      thread.seen_in_scan = scan_;
      found.wants_next_soon |= is_new;
      if (thread.has_ended || thread.is_handed_over || (cpu_time == 0 && !is_new)) continue;
      if (is_new) StartTimer(id, thread, is_first ? 0 : cpu_time);
      if (!std::exchange(thread.tried_perf, true)) OpenPerfEvents(id, thread);
      found.wants_next_soon |= CheckSignalMask(id, thread, cpu_time);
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

  // A thread that keeps the signal blocked is left to the daemon. True if this one may be such.
  bool CheckSignalMask(pid_t id, Thread& thread, int64_t cpu_time) {
    constexpr int64_t kLeast = 10'000'000, kMost = 1'000'000'000;
    if (thread.check_mask_at == 0) thread.check_mask_at = cpu_time + kLeast;
    if (cpu_time < thread.check_mask_at) return false;
    const bool is_blocking = IsHeldBack(id, signal_);
    thread.check_mask_at = cpu_time + (is_blocking ? kLeast : std::clamp(cpu_time, kLeast, kMost));
    if (!std::exchange(thread.was_blocking, is_blocking) || !is_blocking) return is_blocking;
    Disarm(thread);
    thread.is_handed_over = true;
    SendToDaemon("observe " + std::to_string(id));
    Notify(std::string("some threads block SIG") + sigabbrev_np(signal_) +
           ", so they are sampled from outside, and not from their very start");
    return false;
  }

  void StartTimer(pid_t id, Thread& thread, int64_t missed) {
    if (settings_.cpu_interval == 0) return;
    thread.timer = StartCpuTimer(id, signal_, settings_.cpu_interval, missed);
    if (thread.timer < 0 && errno != EINVAL) timer_error_ = errno;  // EINVAL: it has just ended.
  }

  void OpenPerfEvents(pid_t id, Thread& thread) {
    if (wants_fine_clock_) {
      thread.clock_event = OpenPerfEvent(id, signal_, PerfRole::kCpuClock, settings_);
      if (thread.clock_event < 0 && errno != ESRCH) {
        Notify("CPU sampling uses timers, which fire at most every " +
               wire::detail::FormatInterval(TimerResolution()) + ": " + Explain(errno));
        wants_fine_clock_ = false;
        SetSampleWeights(settings_, false);
      }
    }
    if (settings_.counter != nullptr) {
      thread.counter_event = OpenPerfEvent(id, signal_, PerfRole::kCounter, settings_);
      if (thread.counter_event < 0 && errno != ESRCH) {
        const std::string who = errno == EMFILE ? "thread " + std::to_string(id) : "threads";
        Notify(who + " cannot count " + std::string(settings_.counter->name) + ": " +
               Explain(errno));
      }
    }
  }

  static void Disarm(Thread& thread) {
    DeleteTimer(std::exchange(thread.timer, -1));
    ClosePerfEvent(std::exchange(thread.clock_event, -1));
    ClosePerfEvent(std::exchange(thread.counter_event, -1));
  }

  std::mutex mutex_;
  std::unordered_map<pid_t, Thread> threads_;
  wire::Settings settings_;
  int signal_ = 0;
  bool wants_fine_clock_ = false;
  uint64_t scan_ = 0;
  int timer_error_ = 0;
};

// The link thread's store publishes it to starting threads. Never freed.
constinit std::atomic<Threads*> threads{nullptr};
pthread_key_t timer_hook;
bool has_timer_hook = false;

Threads* LiveThreads() { return Stream::Live() != nullptr ? threads.load() : nullptr; }

class Sampler final : public Component {
 public:
  void Configure(const wire::Settings& settings) override {
    if (!has_timer_hook) {
      has_timer_hook = 0 == pthread_key_create(&timer_hook, [](void*) {
                         if (Threads* const live = LiveThreads()) live->RemoveCallingThread();
                         NoteThreadEnd();
                         TakeBackSignalStack();
                       });
    }
    if (threads == nullptr) threads = new Threads;
    if (settings.cpu_interval == 0 && settings.counter == nullptr) return Stop();
    delete std::exchange(settings_, new wire::Settings(settings));
    Restart();
  }

  void Stop() override {
    threads.load()->Arm({}, 0);
    ReleaseSampleSignal();
    delete std::exchange(settings_, nullptr);
    signal_ = 0;
    leaves_all_to_daemon_ = false;
  }

  void Tick() override {
    if (settings_ == nullptr) return;
    if (signal_ != 0 && !HoldsSampleSignal()) return Restart();
    if (signal_ != 0 && threads.load()->Scan(false)) TickSoon();
    // A restarted daemon knows nothing of it.
    if (++ticks_ % 32 != 0) return;
    const std::string list = leaves_all_to_daemon_ ? "all" : threads.load()->ListHandedOver();
    if (!list.empty()) SendToDaemon("observe " + list);
  }

  void ForgetParent() override {
    threads = nullptr;
    settings_ = nullptr;
    leaves_all_to_daemon_ = false;
    UnlockSampleSignal();
  }

 private:
  void Restart() {
    Threads& all = *threads.load();
    all.Arm({}, signal_);
    signal_ = leaves_all_to_daemon_ ? 0 : TakeSampleSignal();
    all.Arm(*settings_, signal_);
    leaves_all_to_daemon_ = signal_ == 0;
    if (!leaves_all_to_daemon_) {
      all.Scan(true);
      return;
    }
    SendToDaemon("observe all");
    Notify("the process handles both SIGURG and SIGWINCH, so it is sampled from outside");
  }

  const wire::Settings* settings_ = nullptr;  // Null while nothing is sampled.
  int signal_ = 0;
  bool leaves_all_to_daemon_ = false;
  uint32_t ticks_ = 0;
};

constinit Sampler sampler;

// After the components that walk stacks.
[[gnu::constructor(300)]] void AddSampler() { AddComponent(sampler); }

}  // namespace

void SampleThisThread() {
  Threads* const live = LiveThreads();
  if (live == nullptr) return;
  const ErrnoKept errno_kept;
  live->AddCallingThread();
  GiveSignalStack();
  if (has_timer_hook) pthread_setspecific(timer_hook, live);
}

}  // namespace tailfin::agent
