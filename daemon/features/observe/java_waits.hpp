// Gives the waiting threads of a JVM their Java frames and names, from outside.
#pragma once

#include "common/process/hotspot/jvm_process.hpp"
#include "daemon/features/observe/observations.hpp"

namespace tailfin::daemon {

class JavaWaits {
 public:
  JavaWaits(symbols::TargetFiles files, const ProcessThreads& process)
      : files_(std::move(files)), process_(process) {}

  // `stack` has the native frames of a thread that has not run since `run_count` was read. It gets
  // its Java frames by the end of the round, and must not leave `out` before.
  void Add(pid_t id, const std::optional<RunCount>& run_count, model::Thread& thread,
           const std::shared_ptr<ObservedStack>& stack, Observations& out);
  void EndRound(Observations& out);

 private:
  struct Waiter {
    pid_t id;
    std::optional<RunCount> run_count;
    std::shared_ptr<ObservedStack> stack;
    hotspot::StackImage image;
  };

  bool Open(Observations& out);
  void WalkAll(Observations& out);

  const symbols::TargetFiles files_;
  const ProcessThreads& process_;
  std::unique_ptr<hotspot::JvmProcess> jvm_;
  std::string problem_;
  bool has_tried_to_open_ = false;  // In this round.
  std::vector<Waiter> waiters_;
};

}  // namespace tailfin::daemon
