// Turns what is in a Program's queue into observations: it unwinds the copies of stacks, and makes
// the weights add up to the CPU time used.
#pragma once

#include <unordered_map>

#include "common/process/process_threads.hpp"
#include "daemon/features/observe/cpu_ledger.hpp"
#include "daemon/features/observe/observations.hpp"
#include "daemon/features/observe/sample_walker.hpp"

namespace tailfin::daemon {

class SampleReader {
 public:
  // How much of the CPU time that has no sample yet must be reported.
  enum class Settling : uint8_t { kNone, kForDump, kFinal };

  SampleReader(Program& program, const ProcessThreads& process, bool shows_kernel)
      : program_(program), process_(process), shows_kernel_(shows_kernel) {}

  // Call it before the first sample is read.
  void UseWalker(SampleWalker& walker) { walker_ = &walker; }
  void Read(const Program::Taken& taken, Settling settling, Observations& out);
  // Whether Read has work even when nothing arrives.
  bool NeedsPolling() const;
  bool gets_samples() const { return clock_.kind != ClockChange::Kind::kDenied; }

 private:
  struct Thread {
    std::string os_name;
    model::Thread entry;  // With the name that its runtime has for it.
    // A copy of that, which only the stream's job may look at.
    std::shared_ptr<ObservedThread> observed;
    std::optional<model::Nanos> accounted;  // In the kernel's count for the thread.
    model::Nanos last_sample = 0;
    model::Nanos named_at = 0;
  };

  void Take(const QueuedSample& sample, Observations& out);
  void Take(CpuReading reading, Observations& out);
  void Take(ClockChange clock, Observations& out);
  Thread& Find(pid_t id, const std::string& name);
  void Weigh(Observations& out);
  void Settle(Settling settling, Observations& out);
  void Report(model::Nanos unsampled, Observations& out);
  void SettleThreads(Observations& out);

  Program& program_;
  const ProcessThreads& process_;
  const bool shows_kernel_;
  SampleWalker* walker_ = nullptr;
  const std::shared_ptr<ObservedStack> in_kernel_ =
      std::make_shared<ObservedStack>(ObservedStack{{}, {}, std::string(model::kKernelFrame)});
  std::unordered_map<pid_t, Thread> threads_;
  ClockChange clock_;
  model::Nanos next_settling_ = 0;

  CpuLedger ledger_;
  DumpPacer pacer_;
  std::vector<Observation> unweighed_;  // They wait for a reading, and weigh their periods so far.
  model::Nanos nominal_ = 0;            // The sum of those.
  bool has_later_reading_ = true;       // Than the last sample.
  std::optional<Observation> last_;
  model::Nanos threads_counted_at_ = 0;
};

}  // namespace tailfin::daemon
