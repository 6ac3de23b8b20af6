// The `tailfin.ProcessUsage` events of one process, between their reading and their writing.
//
// A host may have thousands of idle processes. Reading /proc and writing a block for each of them
// every second would take most of a core. But a process that has not run has used nothing, so its
// events need no reading. They repeat, and can wait in a few bytes of memory until there is a
// reason to write.
#pragma once

#include <map>
#include <vector>

#include "common/process/symbols/target_files.hpp"
#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

class UsageLog {
 public:
  UsageLog(const symbols::TargetFiles& files, const Descriptor& pidfd, bool may_have_agent_threads)
      : files_(files), pidfd_(pidfd), may_have_agent_threads_(may_have_agent_threads) {}

  // Whether a second has passed since the last Measure.
  bool IsDue(model::Nanos now) const;
  // Adds the event for the time since the last call.
  void Measure(model::Nanos now);
  // Adds the events of the seconds up to then, in which the process is known not to have run.
  void AddRest(model::Nanos until);
  // The next Measure only takes a starting point.
  void Pause() { totals_ = {}, measured_at_ = 0; }

  // Whether the events should be written now. Those of an idle process may wait `patience`.
  bool WantsWriting(model::Nanos now, model::Nanos patience) const;
  bool is_idle() const { return is_idle_; }
  bool empty() const { return runs_.empty(); }
  void MoveTo(OpenChunk& chunk, pid_t parent);

 private:
  struct Totals {
    model::Nanos time = 0;
    model::Nanos cpu_time = 0;
    uint64_t user_ticks = 0;
    uint64_t system_ticks = 0;
    uint64_t read = 0;
    uint64_t written = 0;
    uint64_t resident = 0;
    uint64_t threads = 0;
  };
  struct Usage {
    float user = 0;  // Shares of one core.
    float system = 0;
    uint64_t resident = 0;
    uint64_t threads = 0;
    uint64_t read = 0;
    uint64_t written = 0;
    bool operator==(const Usage&) const = default;
  };
  // Equal events, evenly spaced.
  struct Run {
    Usage usage;
    model::Nanos first;
    model::Nanos last;
    int count;
  };

  std::optional<Totals> ReadTotals(model::Nanos now, model::Nanos cpu_time);
  uint64_t CountAgentThreads(uint64_t threads);
  void Add(const Usage& usage, model::Nanos time);

  const symbols::TargetFiles& files_;
  const Descriptor& pidfd_;
  const bool may_have_agent_threads_;
  std::map<pid_t, bool> is_agent_thread_;  // For each thread, as of the last listing.
  Totals totals_;                          // As of the last reading of /proc.
  model::Nanos measured_at_ = 0;
  model::Nanos cpu_time_ = 0;  // As of `measured_at_`.
  bool is_idle_ = false;
  bool has_written_ = false;
  std::vector<Run> runs_;
};

}  // namespace tailfin::daemon
