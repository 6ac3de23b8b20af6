#include "agent/core/sampler.hpp"

#include <dirent.h>
#include <pthread.h>

#include <cstring>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "agent/core/agent.hpp"
#include "agent/core/signal_mask.hpp"
#include "agent/core/stream.hpp"
#include "agent/core/thread_probes.hpp"

namespace tailfin::agent {
namespace {

std::vector<pid_t> ListOtherThreads() {
  std::vector<pid_t> threads;
  DIR* const folder = opendir("/proc/self/task");
  if (folder == nullptr) return threads;
  const pid_t own = gettid();
  while (const dirent* entry = readdir(folder)) {
    if (const pid_t id = atoi(entry->d_name); id > 0 && id != own) threads.push_back(id);
  }
  closedir(folder);
  return threads;
}

// Timers expire only at the scheduler's tick, which is also the step of the coarse clock.
int64_t TimerResolution() {
  timespec step{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &step);
  return step.tv_nsec;
}

std::string Explain(int error) {
  const std::string reason = strerrordesc_np(error);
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
    threads_.clear();
    settings_ = settings;
    signal_ = signal;
    wants_fine_clock_ = settings.cpu_interval != 0 && settings.cpu_interval < TimerResolution();
    if (signal != 0) SetSampleWeights(settings, wants_fine_clock_);
  }

  // True if it found a thread that had not said that it started.
  bool Scan(bool is_first) {
    {
      const std::lock_guard lock(mutex_);
      ++scan_;
    }
    bool found = false;
    for (const pid_t id : ListOtherThreads()) {
      const std::lock_guard lock(mutex_);
      const auto [entry, is_new] = threads_.try_emplace(id);
      Thread& thread = entry->second;
      thread.seen_in_scan = scan_;
      found |= is_new;
      if (is_new) StartTimer(id, thread, is_first ? 0 : wire::ReadNanos(CpuClockOf(id)));
      if (!std::exchange(thread.tried_perf, true)) OpenPerfEvents(id, thread);
    }
    const std::lock_guard lock(mutex_);
    std::erase_if(threads_, [&](auto& entry) {
      // A listing can skip a thread while others end.
      const bool has_ended =
          entry.second.seen_in_scan != scan_ && tgkill(getpid(), entry.first, 0) != 0;
      if (has_ended) Disarm(entry.second);
      return has_ended;
    });
    if (const int error = std::exchange(timer_error_, 0); error != 0) {
      Notify("some threads are not sampled, for want of a timer: " + Explain(error));
    }
    return found;
  }

  void AddCallingThread() {
    const std::lock_guard lock(mutex_);
    if (signal_ == 0) return;
    const auto [entry, is_new] = threads_.try_emplace(gettid());
    entry->second.seen_in_scan = scan_;
    if (is_new) StartTimer(entry->first, entry->second, 0);
    if (wants_fine_clock_ || settings_.counter != nullptr) WakeLink();
  }

  // Timers count against a limit, so a thread's goes at once. Descriptors wait for the link thread.
  void RemoveCallingThread() {
    const std::lock_guard lock(mutex_);
    const auto entry = threads_.find(gettid());
    if (entry == threads_.end()) return;
    DeleteTimer(std::exchange(entry->second.timer, -1));
    if (entry->second.clock_event < 0 && entry->second.counter_event < 0) threads_.erase(entry);
  }

 private:
  struct Thread {
    int timer = -1;
    int clock_event = -1;
    int counter_event = -1;
    bool tried_perf = false;
    uint64_t seen_in_scan = 0;
  };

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

  static void Disarm(const Thread& thread) {
    DeleteTimer(thread.timer);
    ClosePerfEvent(thread.clock_event);
    ClosePerfEvent(thread.counter_event);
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
pthread_key_t exit_hook;
bool has_exit_hook = false;

Threads* LiveThreads() { return Stream::Live() != nullptr ? threads.load() : nullptr; }

class Sampler final : public Component {
 public:
  void Configure(const wire::Settings& settings) override {
    if (!has_exit_hook) {
      has_exit_hook = 0 == pthread_key_create(&exit_hook, [](void*) {
                        if (Threads* const live = LiveThreads()) live->RemoveCallingThread();
                      });
    }
    if (threads == nullptr) threads = new Threads;
    if (settings.cpu_interval == 0 && settings.counter == nullptr) return Stop();
    delete std::exchange(settings_, new wire::Settings(settings));
    Restart(TakeSampleSignal());
  }

  void Stop() override {
    threads.load()->Arm({}, 0);
    ReleaseSampleSignal();
    delete std::exchange(settings_, nullptr);
  }

  void Tick() override {
    if (settings_ == nullptr) return;
    if (const int signal = TakeSampleSignal(); signal != signal_) return Restart(signal);
    if (signal_ != 0 && threads.load()->Scan(false)) TickSoon();
  }

  void ForgetParent() override {
    threads = nullptr;
    settings_ = nullptr;
  }

 private:
  void Restart(int signal) {
    signal_ = signal;
    threads.load()->Arm(*settings_, signal);
    if (signal != 0) {
      threads.load()->Scan(true);
    } else {
      Notify(
          "the process handles both SIGURG and SIGWINCH, so the agent cannot sample it; "
          "`tailfin detach` it and attach with --outside");
    }
  }

  const wire::Settings* settings_ = nullptr;  // Null while nothing is sampled.
  int signal_ = 0;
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
  if (has_exit_hook) pthread_setspecific(exit_hook, live);
}

}  // namespace tailfin::agent
