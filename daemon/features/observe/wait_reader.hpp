// Finds out where a blocked thread waits and what for, without waking it.
//
// It works in two steps. Catching copies what the thread would change by running, in microseconds,
// so that short waits are caught too. Describing takes its time, and serves many threads at once.
#pragma once

#include "common/process/blocked_call.hpp"
#include "daemon/features/observe/agent_walks.hpp"
#include "daemon/features/observe/runtimes.hpp"

namespace tailfin::daemon {

struct CaughtWait {
  pid_t id = 0;
  model::Thread* thread = nullptr;  // Describe adds the name that its runtime has for it.
  char state = 0;
  std::optional<RunCount> run_count = {};  // From before the thread was seen to wait.

  // Catch sets these.
  bool has_run = false;  // Meanwhile, and has come back to the very same call.
  std::optional<BlockedCall> call = {};
  std::string native_copy = {};
  std::optional<hotspot::StackImage> java_copy = {};
  bool enters_monitor = false;
  python::Stack python = {};
  std::optional<pid_t> gil_holder = {};  // Set if it waits for the GIL.

  // These are the results. `is_lost` means that the thread moved too soon.
  WaitCause cause = {};
  ObservedStack stack = {};
  bool is_lost = false;
};

class WaitReader {
 public:
  // `agent` is null for a process that has none to ask.
  WaitReader(const symbols::TargetFiles& files, const ProcessThreads& process, Runtimes& runtimes,
             std::shared_ptr<AgentWalks> agent, bool tells_of_denial)
      : files_(files),
        process_(process),
        runtimes_(runtimes),
        agent_(std::move(agent)),
        tells_of_denial_(tells_of_denial) {}

  // What stands in the way of stacks; empty if nothing does.
  static std::string WhyNoStacks(const symbols::TargetFiles& files, bool has_agent);

  // Call it before the first Catch of a round.
  void BeginRound(symbols::ProcessUnwinder& unwinder, Observations& out);
  // False if the thread has run meanwhile.
  bool Catch(CaughtWait& wait);
  void Describe(std::vector<CaughtWait>& waits);

 private:
  bool HasNotRun(const CaughtWait& wait) const;
  void DescribeNative(CaughtWait& wait);
  void DescribePython(CaughtWait& wait);
  void DescribeJava(CaughtWait& wait, uint64_t collector);
  void DescribeJavaLock(CaughtWait& wait);
  void AskAgent(std::span<CaughtWait> waits);

  const symbols::TargetFiles files_;
  const ProcessThreads& process_;
  Runtimes& runtimes_;
  const std::shared_ptr<AgentWalks> agent_;
  bool tells_of_denial_;  // In a notice.
  symbols::ProcessUnwinder* unwinder_ = nullptr;
  bool may_trace_ = false;
  model::Nanos next_check_ = 0;         // Of that.
  hotspot::JvmProcess* jvm_ = nullptr;  // These two are those of `runtimes_`.
  python::PythonProcess* python_ = nullptr;
  std::map<std::string, std::string> owners_;  // By lock, for one call of Describe.
};

}  // namespace tailfin::daemon
