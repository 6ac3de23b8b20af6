// Looks for deadlocks in one process, in the background, for the trigger `deadlock`.
#pragma once

#include <future>
#include <map>
#include <vector>

#include "common/process/symbols/target_files.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class DeadlockWatch {
 public:
  explicit DeadlockWatch(symbols::TargetFiles files) : files_(std::move(files)) {}

  // It never waits. A deadlock stays, so this is true once for each that is new.
  bool HasFoundNew();

 private:
  struct Look {
    std::vector<pid_t> threads;  // In deadlocks.
    model::Nanos cost;           // In CPU time.
  };

  const symbols::TargetFiles files_;
  std::future<Look> look_;
  model::Nanos next_look_ = 0;
  std::map<pid_t, int> known_;  // Deadlocked threads, and how many looks have missed each since.
};

}  // namespace tailfin::daemon
