// One thread's time off the processor, from the looks at it to the samples that stand for it.
//
// The blocked time since the last look goes to the wait in which the thread is found. If it is
// found running, the time is kept for the next wait that is found. Equal waits are joined.
#pragma once

#include "daemon/features/observe/thread_ledger.hpp"
#include "daemon/features/observe/wait_reader.hpp"

namespace tailfin::daemon {

class ThreadAccount {
 public:
  // Times are of the steady clock.
  ThreadAccount(pid_t id, model::Nanos since, RunCount count)
      : id_(id), ledger_(since, count), covered_until_(since), runnable_since_(since) {}

  pid_t id() const { return id_; }
  const ThreadLedger& ledger() const { return ledger_; }
  // Whether the last look found it in a wait, in which it stays until it runs.
  bool is_waiting() const { return is_waiting_; }

  // It has not run since the last look.
  void StayUntil(model::Nanos time, Observations& out);
  // It has run, or runs. Either Block or Run follows.
  void Advance(model::Nanos now, const RunCount& count);
  // In its place: the time since the last look is not counted.
  void Skip(model::Nanos now, const RunCount& count, Observations& out);
  // Gives true if the wait is another than the last.
  bool Block(CaughtWait& wait, Observations& out);
  // `count_blocks` gives how often the thread has ever blocked.
  void Run(const std::function<uint64_t()>& count_blocks, bool settles, Observations& out);
  // Whether it has blocked for some time, and has not been found in a wait since.
  bool hides_waits() const { return ledger_.blocked() >= kTickError; }

  // Adds the samples that are due: with `all`, everything that has a stack.
  void Report(bool all, Observations& out);

  // While it is off, as after a trigger has suspended it, its time is not reported.
  bool is_on() const { return is_on_; }
  void Switch(bool is_on, Observations& out);

  // The sampler sets these.
  model::Thread entry;  // With the name that its runtime has for it.
  std::string os_name;
  wire::RequestContext context = {};
  model::Nanos last_ran = 0;
  model::Nanos last_read = 0;

 private:
  // The CPU time of a thread that runs is as old as the scheduler's last tick.
  static constexpr model::Nanos kTickError = 12 * model::kMillisecond;

  void Credit(Observations& out);
  void ReportWait(Observations& out);
  void Add(Observation sample, Observations& out);
  model::Nanos WallTime(model::Nanos steady_time);

  pid_t id_;
  ThreadLedger ledger_;
  std::shared_ptr<ObservedThread> observed_;  // A copy of `entry`, for the stream's job.
  std::string observed_name_;
  uint64_t observed_java_id_ = 0;
  model::Nanos clock_offset_ = 0;
  bool is_on_ = true;
  bool is_waiting_ = false;
  std::optional<uint64_t> blocks_;  // As of when it last had no blocked time to place.

  // The last wait that was found, and its time that is not reported yet.
  std::shared_ptr<ObservedStack> stack_;
  std::shared_ptr<const WaitCause> cause_;
  wire::RequestContext wait_context_ = {};
  model::Nanos found_at_ = 0;
  uint64_t runs_when_found_ = 0;
  model::Nanos weight_ = 0;
  model::Nanos from_ = 0;
  model::Nanos covered_until_;
  model::Nanos reported_until_ = 0;
  bool is_dense_ = false;  // It has hardly run in that time.

  model::Nanos runnable_since_;
  model::Nanos runnable_until_ = 0;  // As far as it is reported.
};

}  // namespace tailfin::daemon
