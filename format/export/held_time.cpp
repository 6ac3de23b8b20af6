#include "format/export/held_time.hpp"

#include <algorithm>

namespace tailfin::exports {

Hold HoldOf(const model::EventType& type) {
  const std::string& name = type.name;
  if (name.ends_with("jdk.GCPhasePause")) return Hold::kPause;
  if (name == "tailfin.GCSafepoint") return Hold::kSafepoint;
  if (name.ends_with("jdk.SafepointBegin")) return Hold::kStopping;
  const bool is_stall = name == "tailfin.GCStall" || name == "jdk.ZAllocationStall" ||
                        name == "jdk.ShenandoahAllocationStall";
  return is_stall ? Hold::kStall : Hold::kNone;
}

namespace {

// A damaged file may have any times.
model::Nanos Between(model::Nanos from, model::Nanos to) {
  model::Nanos length = 0;
  return to <= from ? 0 : __builtin_sub_overflow(to, from, &length) ? INT64_MAX : length;
}

}  // namespace

// The longer the threads took to stop, the less a gap can matter.
bool LeadsTo(model::TimeRange stopping, model::Nanos pause_start) {
  return pause_start >= stopping.to &&
         Between(stopping.to, pause_start) <=
             std::max(model::kMillisecond, Between(stopping.from, stopping.to) / 8);
}

model::Nanos TimeSet::Add(model::TimeRange range) {
  if (range.empty()) return 0;
  model::Nanos added = Between(range.from, range.to);
  model::TimeRange joined = range;
  auto other = ends_.upper_bound(range.from);
  if (other != ends_.begin() && std::prev(other)->second >= range.from) --other;
  for (; other != ends_.end() && other->first <= range.to; other = ends_.erase(other)) {
    added -= std::min(
        added, Between(std::max(other->first, range.from), std::min(other->second, range.to)));
    joined.Extend({other->first, other->second});
  }
  ends_[joined.from] = joined.to;
  return added;
}

int64_t Scale::WeighHold(const model::Chunk& chunk, const model::EventTable& table, size_t row) {
  Process& process = processes_[{chunk.process.host, chunk.process.pid, chunk.process.stream}];
  model::TimeRange range{table.start(row), table.end(row)};
  const Hold hold = HoldOf(chunk.constants.types[table.type]);
  if (hold == Hold::kPause) {
    process.pause_starts.insert(range.from);
    auto stopping = process.stoppings.upper_bound(range.from);
    while (stopping != process.stoppings.begin()) {
      const auto [to, from] = *--stopping;
      if (!LeadsTo({from, to}, table.start(row))) break;
      range.from = std::min(range.from, from);
      stopping = process.stoppings.erase(stopping);
    }
  } else if (hold == Hold::kStopping) {
    const auto pause = process.pause_starts.lower_bound(range.to);
    if (pause == process.pause_starts.end() || !LeadsTo(range, *pause)) {
      process.stoppings[range.to] = range.from;
      return 0;
    }
    range.to = *pause;
  }
  return process.held.Add(range);
}

}  // namespace tailfin::exports
