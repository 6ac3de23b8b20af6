// Samples running threads from outside with perf events. The kernel copies the top of the stack
// into a ring for each processor, and the walker runs on the copy.
#pragma once

#include <poll.h>

#include <map>
#include <unordered_map>

#include "daemon/observe/observations.hpp"
#include "daemon/observe/perf_ring.hpp"
#include "daemon/observe/process_threads.hpp"
#include "format/wire/counters.hpp"

namespace tailfin::daemon {

struct PerfPlan {
  model::Nanos cpu_interval = 0;
  const wire::Counter* counter = nullptr;
  int64_t counter_period = 0;
  bool operator==(const PerfPlan&) const = default;
};

class PerfSampler {
 public:
  PerfSampler(const ProcessThreads& process, const PerfPlan& plan);

  // Both throw if nothing can be sampled. Later threads inherit the events of the first.
  void AddAllThreads();
  void AddThread(pid_t id);

  // What does not work as asked.
  std::vector<std::string> TakeNotices() { return std::exchange(notices_, {}); }

  // Readable when a ring fills. The caller may set a descriptor to -1 once it has hung up.
  std::vector<pollfd>& watched() { return watched_; }
  // `settles` brings the weights up to the CPU time used.
  void Drain(symbols::ProcessUnwinder& unwinder, bool settles, Observations& out);

 private:
  struct Source {
    pid_t first_thread;
    bool is_clock;
  };
  struct Thread {
    pid_t sampled_through = 0;
    std::shared_ptr<ObservedThread> observed;
    model::Nanos accounted = 0;
  };

  void Open(pid_t id, bool is_clock);
  void Keep(Descriptor event, int processor, Source source);
  void TakeSample(const perf_event_header& header, std::string_view body,
                  symbols::ProcessUnwinder& unwinder, Observations& out);
  Thread& Find(pid_t id);
  void Settle(Observations& out);

  const ProcessThreads& process_;
  const PerfPlan plan_;
  const std::vector<int> processors_ = perf::OnlineProcessors();
  bool has_all_threads_ = false;
  bool sees_kernel_ = true;
  std::vector<std::string> notices_;

  std::vector<Descriptor> events_;
  struct Output {
    int event;
    std::unique_ptr<perf::Ring> ring;
  };
  std::map<int, Output> outputs_;  // By processor.
  std::vector<pollfd> watched_;
  std::unordered_map<uint64_t, Source> sources_;  // By the event's id.
  std::unordered_map<pid_t, Thread> threads_;

  clockid_t process_clock_ = 0;
  model::Nanos process_time_ = 0;
  model::Nanos process_accounted_ = 0;
  model::Nanos next_settling_ = 0;
  std::shared_ptr<ObservedStack> in_kernel_, not_sampled_;
};

}  // namespace tailfin::daemon
