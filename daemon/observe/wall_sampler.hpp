// Samples waiting threads through /proc, which neither wakes nor signals them.
//
// A thread that has not run since the last look is still where it was. So it costs one small read,
// ever more rarely, and its samples are joined into about one a second.
#pragma once

#include <unordered_map>

#include "daemon/observe/observations.hpp"
#include "daemon/observe/process_threads.hpp"

namespace tailfin::daemon {

class WallSampler {
 public:
  WallSampler(const ProcessThreads& process, model::Nanos interval);

  // What stands in the way of stacks; empty if nothing does.
  static std::string WhyNoStacks(pid_t pid);

  // On the monotonic clock.
  model::Nanos next_round() const { return next_round_; }
  // `settles` leaves no waiting time unreported.
  void Round(symbols::ProcessUnwinder& unwinder, bool settles, Observations& out);

 private:
  struct Thread {
    std::shared_ptr<ObservedThread> observed;
    std::string name;
    std::optional<RunCount> run_count;
    std::string_view state;  // Empty while it runs.
    std::shared_ptr<ObservedStack> stack;
    model::Nanos last_look = 0;
    model::Nanos still_since = 0;
    model::Nanos unreported = 0;
  };

  // False if it has ended.
  bool Look(pid_t id, Thread& thread, symbols::ProcessUnwinder& unwinder, Observations& out);
  static void Report(Thread& thread, Observations& out);

  const ProcessThreads& process_;
  const model::Nanos interval_;
  std::unordered_map<pid_t, Thread> threads_;
  model::Nanos now_;
  model::Nanos next_round_ = 0;
  model::Nanos next_listing_ = 0;
  bool is_jvm_ = false;
};

}  // namespace tailfin::daemon
