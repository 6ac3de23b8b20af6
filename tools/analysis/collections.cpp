#include "tools/analysis/collections.hpp"

#include <algorithm>
#include <utility>

#include "format/export/cells.hpp"
#include "format/export/held_time.hpp"

namespace tailfin::analysis {
namespace {

using exports::Hold;
using model::Unit;

// Both ends are of one event, or of events that overlap, but a damaged file may have any.
model::Nanos NanosOf(model::TimeRange range) {
  return static_cast<model::Nanos>(static_cast<uint64_t>(range.to) -
                                   static_cast<uint64_t>(range.from));
}

// Shenandoah holds a thread in steps of a millisecond, and the thread does nothing between them.
std::vector<model::TimeRange> JoinSteps(std::vector<model::TimeRange> steps) {
  constexpr model::Nanos kLongestGap = 100'000;
  std::ranges::sort(steps, {}, &model::TimeRange::from);
  std::vector<model::TimeRange> stalls;
  for (const model::TimeRange& step : steps) {
    // Stalls that overlap are of threads that share a name.
    const model::Nanos gap = stalls.empty() ? -1 : NanosOf({stalls.back().to, step.from});
    if (gap >= 0 && gap <= kLongestGap) {
      stalls.back().to = step.to;
    } else {
      stalls.push_back(step);
    }
  }
  return stalls;
}

// Threads that stall together wait for the same thing, and count as one stall: the longest.
void AddLongestOfOverlapping(const std::map<std::string, std::vector<model::TimeRange>>& by_thread,
                             Distribution& lengths) {
  std::vector<model::TimeRange> stalls;
  for (const auto& [thread, steps] : by_thread) {
    std::ranges::copy(JoinSteps(steps), std::back_inserter(stalls));
  }
  std::ranges::sort(stalls, {}, &model::TimeRange::from);
  for (auto stall = stalls.begin(); stall != stalls.end();) {
    model::Nanos longest = 0;
    for (model::Nanos end = stall->from; stall != stalls.end() && stall->from <= end; ++stall) {
      end = std::max(end, stall->to);
      longest = std::max(longest, NanosOf(*stall));
    }
    lengths.Add(longest);
  }
}

}  // namespace

void Collections::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    const bool is_collection = type.name == "jdk.GarbageCollection";
    const Hold hold = exports::HoldOf(type);
    if (!is_collection && hold == Hold::kNone && type.name != "jdk.GCHeapSummary") continue;
    const auto id = type.FindField("gcId");
    Process& process = processes_[{chunk.process.host, chunk.process.pid, chunk.process.stream}];
    for (size_t row = 0; row < table.rows(); ++row) {
      const model::TimeRange range{table.start(row), table.end(row)};
      if (hold == Hold::kStall) {
        process.stalls[chunk.constants.threads[table.thread(row)].name()].push_back(range);
      } else if (hold == Hold::kStopping) {
        process.stoppings.push_back(range);
      }
      if (hold == Hold::kStall || hold == Hold::kStopping) continue;
      if (!id) break;
      const auto text = [&](std::string_view name) {
        const auto field = type.FindField(name);
        if (!field) return std::string();
        return exports::CellText(type.fields[*field], table.field(*field, row), chunk.constants,
                                 batch.strings)
            .value_or("");
      };
      const auto number = [&](std::string_view name) -> std::optional<int64_t> {
        const auto field = type.FindField(name);
        const auto value = static_cast<int64_t>(field ? table.field(*field, row) : -1);
        return value >= 0 ? std::optional(value) : std::nullopt;
      };
      Collection& collection = process.collections[table.field(*id, row)];
      if (is_collection) {
        collection.name = text("name");
        collection.cause = text("cause");
        collection.sum_of_pauses = number("sumOfPauses");
      } else if (hold != Hold::kNone) {
        process.stops.push_back({range, table.field(*id, row), hold == Hold::kPause});
        collection.has_pause = true;
        if (collection.name.empty()) collection.name = text("name");
      } else {
        (text("when") == "Before GC" ? collection.heap_before : collection.heap_after) =
            number("heapUsed");
      }
    }
  }
}

std::vector<Collections::Stretch> Collections::JoinStops(const Process& process) {
  const auto start_of = [](const Stop& stop) { return stop.range.from; };
  std::vector<Stop> stops = process.stops;
  std::ranges::sort(stops, {}, start_of);
  std::vector<Stop> approaches;
  for (const model::TimeRange& stopping : process.stoppings) {
    const auto pause = std::ranges::find_if(
        std::ranges::lower_bound(stops, stopping.to, {}, start_of), stops.end(), &Stop::is_pause);
    if (pause == stops.end() || !exports::LeadsTo(stopping, pause->range.from)) continue;
    approaches.push_back({{stopping.from, pause->range.from}, pause->id, false});
  }
  stops.insert(stops.end(), approaches.begin(), approaches.end());
  std::ranges::sort(stops, {}, start_of);

  std::vector<Stretch> stretches;
  for (const Stop& stop : stops) {
    if (stretches.empty() || stop.range.from > stretches.back().range.to) {
      stretches.push_back({stop.range, stop.id});
    }
    stretches.back().range.Extend(stop.range);
    if (stop.is_pause) stretches.back().pauses.push_back(stop);
  }
  return stretches;
}

Distribution Collections::Holds() const {
  Distribution holds;
  for (const auto& [key, process] : processes_) {
    for (const Stretch& stretch : JoinStops(process)) holds.Add(NanosOf(stretch.range));
    AddLongestOfOverlapping(process.stalls, holds);
  }
  return holds;
}

std::vector<Collections::Held> Collections::ListHolds(const std::string& host, uint32_t pid,
                                                      uint64_t stream) const {
  const auto found = processes_.find({host, pid, stream});
  if (found == processes_.end()) return {};
  const Process& process = found->second;
  std::vector<Held> holds;
  for (const Stretch& stretch : JoinStops(process)) {
    const bool has_pause = !stretch.pauses.empty();
    const Collection& collection =
        process.collections.at(has_pause ? stretch.pauses.back().id : stretch.id);
    holds.push_back({stretch.range,
                     has_pause ? NanosOf({stretch.range.from, stretch.pauses[0].range.from}) : 0,
                     collection.name, collection.cause});
  }
  for (const auto& [thread, steps] : process.stalls) {
    for (const model::TimeRange& stall : JoinSteps(steps)) holds.push_back({stall});
  }
  std::ranges::sort(holds, {}, [](const Held& held) { return held.range.from; });
  return holds;
}

Table Collections::MakeTable() const {
  struct Sum {
    uint64_t collections = 0;
    double total = 0;
    Distribution holds;
    std::optional<model::Nanos> to_safepoint;
    std::optional<double> freed;
    std::optional<int64_t> heap_after;

    void Add(model::Nanos hold) {
      total += static_cast<double>(hold);
      holds.Add(hold);
    }
  };
  std::map<std::pair<std::string, std::string>, Sum> sums;
  Sum stalls;
  for (const auto& [key, process] : processes_) {
    const auto sum_of = [&sums, &collections = process.collections](uint64_t id) -> Sum& {
      const Collection& collection = collections.at(id);
      return sums[{collection.name, collection.cause}];
    };
    exports::TimeSet held;
    for (const Stretch& stretch : JoinStops(process)) {
      held.Add(stretch.range);
      if (stretch.pauses.empty()) {
        sum_of(stretch.id).Add(NanosOf(stretch.range));
        continue;
      }
      // Where a safepoint has several pauses, each gets the time since the one before.
      model::Nanos from = stretch.range.from;
      for (const Stop& pause : stretch.pauses) {
        const model::Nanos to =
            &pause == &stretch.pauses.back() ? stretch.range.to : std::max(from, pause.range.to);
        sum_of(pause.id).Add(NanosOf({std::exchange(from, to), to}));
      }
      const Stop& first = stretch.pauses.front();
      if (const model::Nanos wait = NanosOf({stretch.range.from, first.range.from}); wait > 0) {
        std::optional<model::Nanos>& longest = sum_of(first.id).to_safepoint;
        longest = std::max(longest.value_or(0), wait);
      }
    }
    for (const auto& [thread, steps] : process.stalls) {
      for (const model::TimeRange& step : steps)
        stalls.total += static_cast<double>(held.Add(step));
    }
    AddLongestOfOverlapping(process.stalls, stalls.holds);

    for (const auto& [id, collection] : process.collections) {
      if (!collection.has_pause && !collection.sum_of_pauses) continue;
      Sum& sum = sum_of(id);
      ++sum.collections;
      if (!collection.has_pause) sum.Add(*collection.sum_of_pauses);
      sum.heap_after = std::max(sum.heap_after, collection.heap_after);
      if (!collection.heap_before || !collection.heap_after) continue;
      const int64_t freed = std::max<int64_t>(*collection.heap_before - *collection.heap_after, 0);
      sum.freed = sum.freed.value_or(0) + static_cast<double>(freed);
    }
  }
  if (stalls.holds.count() != 0) sums[{"[allocation stalls]", ""}] = std::move(stalls);
  Table table{{{"total", Unit::kNanoseconds},
               {"collections"},
               {"p50", Unit::kNanoseconds},
               {"p99", Unit::kNanoseconds},
               {"max", Unit::kNanoseconds},
               {"toSafepoint", Unit::kNanoseconds},
               {"freed", Unit::kBytes},
               {"heapAfter", Unit::kBytes},
               {"collector"},
               {"cause"}}};
  for (const auto& [key, sum] : sums) {
    if (sum.holds.count() == 0) continue;
    table.rows.push_back({Whole(sum.total), Whole(sum.collections), sum.holds.Quantile(0.5),
                          sum.holds.Quantile(0.99), sum.holds.max(),
                          sum.to_safepoint ? Cell(*sum.to_safepoint) : Cell(),
                          sum.freed ? Whole(*sum.freed) : Cell(),
                          sum.heap_after ? Cell(*sum.heap_after) : Cell(), key.first,
                          key.second.empty() ? Cell() : key.second});
  }
  table.SortBy({"total"});
  return table;
}

std::optional<int64_t> Collections::HeapAfterLast() const {
  std::optional<int64_t> most;
  for (const auto& [key, process] : processes_) {
    std::optional<int64_t> last;
    for (const auto& [id, collection] : process.collections) {
      if (collection.heap_after) last = collection.heap_after;
    }
    most = std::max(most, last);
  }
  return most;
}

}  // namespace tailfin::analysis
