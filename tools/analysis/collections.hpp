// Garbage collections, each put together from the events that share its id, and the time for which
// they held the program's threads.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "format/model/sink.hpp"
#include "tools/analysis/durations.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

class Collections final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  // A row for each collector and cause, and one for the stalls. The longest total comes first.
  Table MakeTable() const;
  // How long threads were held at a stretch. There is a value for each safepoint, from its request
  // to its end, and for the longest of each group of stalls that overlap.
  Distribution Holds() const;
  // The most heap that the last collection of a process left in use.
  std::optional<int64_t> HeapAfterLast() const;

  // One stretch in which all threads were held, or one stall of one thread.
  struct Held {
    model::TimeRange range;
    model::Nanos to_safepoint = 0;
    std::string collector = {};  // Empty for a stall.
    std::string cause = {};
  };
  // In the order of their starts.
  std::vector<Held> ListHolds(const std::string& host, uint32_t pid, uint64_t stream) const;

 private:
  struct Collection {
    std::string name;
    std::string cause;
    bool has_pause = false;
    std::optional<model::Nanos> sum_of_pauses;  // For a recording that lacks the single ones.
    std::optional<int64_t> heap_before, heap_after;
  };
  // A pause, or a safepoint around some.
  struct Stop {
    model::TimeRange range;
    uint64_t id;
    bool is_pause;
  };
  struct Process {
    std::map<uint64_t, Collection> collections;  // By id.
    std::vector<Stop> stops;
    std::vector<model::TimeRange> stoppings;  // JFR's times to reach any safepoint.
    std::map<std::string, std::vector<model::TimeRange>> stalls;  // By the name of the thread.
  };
  // Stops that overlap or touch.
  struct Stretch {
    model::TimeRange range;
    uint64_t id;
    std::vector<Stop> pauses = {};  // In the order of their starts.
  };

  static std::vector<Stretch> JoinStops(const Process& process);

  std::map<std::tuple<std::string, uint32_t, uint64_t>, Process> processes_;  // Host, pid, stream.
};

}  // namespace tailfin::analysis
