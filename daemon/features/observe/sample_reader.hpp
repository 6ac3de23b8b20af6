// Turns what is in a Program's queue into observations: it unwinds the copies of stacks, and makes
// the weights add up to the CPU time used.
#pragma once

#include <unordered_map>

#include "common/process/process_threads.hpp"
#include "daemon/features/observe/cpu_ledger.hpp"
#include "daemon/features/observe/observations.hpp"
#include "daemon/features/observe/program.hpp"

namespace tailfin::daemon {

class SampleReader {
 public:
  SampleReader(Program& program, const ProcessThreads& process, symbols::ProcessUnwinder& unwinder)
      : program_(program), process_(process), unwinder_(unwinder) {}

  // `settles` leaves no CPU time unreported.
  void Read(bool settles, Observations& out);
  // Whether Read has work even when nothing arrives.
  bool NeedsPolling() const;
  bool gets_samples() const { return clock_.kind != ClockChange::Kind::kDenied; }

 private:
  struct Thread {
    std::shared_ptr<ObservedThread> observed;
    std::optional<model::Nanos> accounted;  // In the kernel's count for the thread.
    model::Nanos last_sample = 0;
    model::Nanos named_at = 0;
  };

  void Take(const QueuedSample& sample, Observations& out);
  void Take(CpuReading reading, Observations& out);
  void Take(ClockChange clock, Observations& out);
  std::shared_ptr<ObservedStack> Unwind(const QueuedSample& sample);
  Thread& Find(pid_t id, const std::string& name);
  void Weigh(std::optional<model::Nanos> cpu_time, Observations& out);
  void Settle(bool is_final, Observations& out);
  void SettleThreads(Observations& out);

  Program& program_;
  const ProcessThreads& process_;
  symbols::ProcessUnwinder& unwinder_;
  const std::shared_ptr<ObservedStack> in_kernel_ =
      std::make_shared<ObservedStack>(ObservedStack{{}, "[kernel]"});
  std::unordered_map<pid_t, Thread> threads_;
  ClockChange clock_;
  model::Nanos next_settling_ = 0;

  // With a processor's clock.
  CpuLedger ledger_{0};
  std::vector<Observation> unweighed_;
  std::optional<Observation> last_;

  // With the others, whose samples keep their period. Both are in the count for the process.
  std::optional<model::Nanos> accounted_;
  model::Nanos cpu_time_ = 0;
  model::Nanos threads_counted_at_ = 0;
};

}  // namespace tailfin::daemon
