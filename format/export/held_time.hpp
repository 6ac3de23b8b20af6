// The time for which a JVM held threads for its collector. The events that tell of it overlap: a
// safepoint holds pauses, and many threads stall at once. Each moment counts once.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "format/export/measure.hpp"

namespace tailfin::exports {

enum class Hold : uint8_t {
  kNone,
  kPause,
  kSafepoint,  // From asking the threads to stop for the collector, until they run again.
  kStopping,   // JFR's time to reach any safepoint. It counts only if it LeadsTo a pause.
  kStall,      // One thread waits for the collector to make room.
};

Hold HoldOf(const model::EventType& type);

// JFR does not say which safepoint a pause is in, but the pause begins right after it is reached.
bool LeadsTo(model::TimeRange stopping, model::Nanos pause_start);

class TimeSet {
 public:
  // Gives how much of the range is new.
  model::Nanos Add(model::TimeRange range);

 private:
  std::map<model::Nanos, model::Nanos> ends_;  // By start. The ranges do not touch.
};

// Weighs the events of a profile, which may come in any order.
class Scale {
 public:
  // As Measure::Weight, except that an event of `gc` weighs only what no earlier one has covered.
  int64_t Weigh(const Measure& measure, const model::Chunk& chunk, const model::EventTable& table,
                size_t row) {
    return measure.is_known && measure.name == "gc" ? WeighHold(chunk, table, row)
                                                    : measure.Weight(table, row);
  }

 private:
  struct Process {
    TimeSet held;
    std::set<model::Nanos> pause_starts;
    std::map<model::Nanos, model::Nanos> stoppings;  // The starts, by end, of those with no pause.
  };

  int64_t WeighHold(const model::Chunk& chunk, const model::EventTable& table, size_t row);

  std::map<std::tuple<std::string, uint32_t, uint64_t>, Process> processes_;  // Host, pid, stream.
};

}  // namespace tailfin::exports
