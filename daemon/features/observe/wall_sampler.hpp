// Samples waiting threads through /proc, which neither wakes nor signals them.
//
// A thread that has not run since the last look is still where it was. So it costs one small read,
// ever more rarely, and its samples are joined into about one a second.
#pragma once

#include <unordered_map>

#include "common/process/process_threads.hpp"
#include "daemon/features/observe/java_waits.hpp"
#include "daemon/features/observe/observations.hpp"
#include "daemon/ingest/thread_slots.hpp"

namespace tailfin::daemon {

class WallSampler {
 public:
  // `memory` is null for a process that has no agent.
  WallSampler(const symbols::TargetFiles& files, const ProcessThreads& process,
              model::Nanos interval, std::shared_ptr<const SharedMemory> memory, bool has_within);

  // What stands in the way of stacks; empty if nothing does.
  static std::string WhyNoStacks(const symbols::TargetFiles& files);

  // On the monotonic clock.
  model::Nanos next_round() const { return next_round_; }
  // `settles` leaves no waiting time unreported.
  void Round(symbols::ProcessUnwinder& unwinder, bool settles, Observations& out);

 private:
  struct Thread {
    model::Thread entry;
    std::shared_ptr<ObservedThread> observed;  // A copy of that, for the stream's job.
    std::optional<RunCount> run_count;
    std::string_view state;  // Empty while it runs.
    std::shared_ptr<ObservedStack> stack;
    // As the wait began; a thread that waits cannot change them.
    bool is_on = true;
    wire::RequestContext context{};
    model::Nanos last_look = 0;
    model::Nanos still_since = 0;
    model::Nanos unreported = 0;
  };

  // False if it has ended.
  bool Look(pid_t id, Thread& thread, symbols::ProcessUnwinder& unwinder, Observations& out);
  void ReadSlot(Thread& thread);
  static void Report(Thread& thread, Observations& out);

  const ProcessThreads& process_;
  const model::Nanos interval_;
  const std::shared_ptr<const SharedMemory> memory_;
  const bool has_within_;
  std::optional<SlotsByOsId> slots_;  // Of this round, once it needs them.
  std::unordered_map<pid_t, Thread> threads_;
  model::Nanos now_;
  model::Nanos next_round_ = 0;
  model::Nanos next_listing_ = 0;
  JavaWaits java_;
};

}  // namespace tailfin::daemon
