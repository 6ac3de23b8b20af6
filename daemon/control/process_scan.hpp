// Finds the processes that may have come to fit a rule: new ones, and those that have run another
// program or been moved to another cgroup. Most of a host's processes are idle, and cost one
// reading of a clock.
#pragma once

#include <functional>
#include <unordered_map>

#include "common/process/process_clock.hpp"
#include "common/process/selector.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class ProcessScan {
 public:
  struct Findings {
    std::vector<ProcessTraits> changed;  // Parents come before their children.
    bool has_listed = false;             // Has is then up to date.
  };

  // `is_settled` says of a process that no change could matter.
  Findings Run(const std::function<bool(pid_t)>& is_settled);
  // The next run gives every process.
  void Forget() { *this = {}; }
  bool Has(pid_t pid) const { return known_.contains(pid); }

 private:
  struct Known {
    RunDetector detector;
    uint64_t start_time = 0;
    std::string program = {};
    model::Nanos read_at = 0;  // On the steady clock.
    model::Nanos first_seen = 0;
    uint64_t listed_in = 0;
  };

  void List(Findings& findings);
  static void Read(pid_t pid, Known& known, Findings& findings);

  std::unordered_map<pid_t, Known> known_;
  std::string last_pid_;
  uint64_t listings_ = 0;
  model::Nanos listed_at_ = 0;
  model::Nanos checked_at_ = 0;
};

}  // namespace tailfin::daemon
