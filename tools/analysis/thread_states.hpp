// What each thread of a recording did at one moment. A thread dump near that moment tells best;
// where there is none, the samples around it do.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/fields.hpp"

namespace tailfin::analysis {

struct ThreadReport {
  struct Frame {
    std::string method;
    int line = -1;
  };
  struct Thread {
    std::string name;
    uint64_t id = 0;  // In the process's own pid namespace; 0 for a virtual thread that is parked.
    bool is_virtual = false;
    std::string state = {};
    std::string waiting_for = {};
    std::string owner = {};
    uint64_t owner_id = 0;
    uint64_t deadlock = 0;
    std::vector<Frame> stack = {};  // Leaf first.
    bool is_truncated = false;
  };

  uint32_t pid = 0;
  std::string name = {};
  model::Nanos time = 0;
  std::vector<Thread> threads = {};
  std::string missing = {};  // What a recorded dump lacks, and why.
  bool is_from_samples = false;

  // In each, a thread waits for the next, and the last for the first.
  std::vector<std::vector<const Thread*>> ListDeadlocks() const;
};

class ThreadStates final : public model::Sink {
 public:
  // Without a time, it is each process's last moment in the recording.
  explicit ThreadStates(std::optional<model::Nanos> time) : time_(time.value_or(INT64_MAX)) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;

  // By pid, for each process of which any thread is known.
  std::map<uint32_t, ThreadReport> MakeReports() const;

 private:
  // The sample of a thread that is nearest to the time.
  struct Sighting {
    ThreadReport::Thread thread;
    model::TimeRange when;
    uint64_t distance = UINT64_MAX;
    model::Nanos still_since = 0;    // Of a wait, with the equal ones just before it.
    model::Id stack = model::kNone;  // Until its chunk ends.
    bool is_running_at_crash = false;
  };
  struct Process {
    ThreadReport dump;
    std::map<uint64_t, Sighting> sightings;  // By OS id.
    model::Nanos last_time = INT64_MIN;
    std::optional<model::Nanos> crashed_at;
  };

  uint64_t Distance(model::TimeRange when) const;
  void ReadDump(const model::Chunk& chunk, const EventRow& event, Process& process) const;
  void ReadSample(const EventRow& event, Process& process) const;
  ThreadReport ReportOf(const Process& process) const;

  model::Nanos time_;
  std::map<uint32_t, Process> by_pid_;
};

}  // namespace tailfin::analysis
