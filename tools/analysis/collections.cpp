#include "tools/analysis/collections.hpp"

#include "format/export/cells.hpp"
#include "tools/analysis/durations.hpp"

namespace tailfin::analysis {

using model::Unit;

void Collections::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    const bool is_collection = type.name == "jdk.GarbageCollection";
    const bool is_pause = type.name == "jdk.GCPhasePause";
    const auto id = type.FindField("gcId");
    if (!id || (!is_collection && !is_pause && type.name != "jdk.GCHeapSummary")) continue;
    Process& process = processes_[{chunk.process.host, chunk.process.pid, chunk.process.stream}];
    for (size_t row = 0; row < table.rows(); ++row) {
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
      Collection& collection = process[table.field(*id, row)];
      if (is_collection) {
        collection.name = text("name");
        collection.cause = text("cause");
        collection.sum_of_pauses = number("sumOfPauses");
      } else if (is_pause) {
        collection.pauses.push_back(table.duration(row));
        if (collection.name.empty()) collection.name = text("name");
      } else {
        (text("when") == "Before GC" ? collection.heap_before : collection.heap_after) =
            number("heapUsed");
      }
    }
  }
}

Table Collections::MakeTable() const {
  struct Sum {
    uint64_t collections = 0;
    Distribution pauses;
    std::optional<double> freed;
    std::optional<int64_t> heap_after;
  };
  std::map<std::pair<std::string, std::string>, Sum> sums;
  for (const auto& [key, process] : processes_) {
    for (const auto& [id, collection] : process) {
      if (collection.pauses.empty() && !collection.sum_of_pauses) continue;
      Sum& sum = sums[{collection.name, collection.cause}];
      ++sum.collections;
      for (const model::Nanos pause : collection.pauses) sum.pauses.Add(pause);
      if (collection.pauses.empty()) sum.pauses.Add(*collection.sum_of_pauses);
      sum.heap_after = std::max(sum.heap_after, collection.heap_after);
      if (!collection.heap_before || !collection.heap_after) continue;
      const int64_t freed = std::max<int64_t>(*collection.heap_before - *collection.heap_after, 0);
      sum.freed = sum.freed.value_or(0) + static_cast<double>(freed);
    }
  }
  Table table{{{"total", Unit::kNanoseconds},
               {"collections"},
               {"p50", Unit::kNanoseconds},
               {"p99", Unit::kNanoseconds},
               {"max", Unit::kNanoseconds},
               {"freed", Unit::kBytes},
               {"heapAfter", Unit::kBytes},
               {"collector"},
               {"cause"}}};
  for (const auto& [key, sum] : sums) {
    table.rows.push_back({Whole(sum.pauses.total()), Whole(sum.collections),
                          sum.pauses.Quantile(0.5), sum.pauses.Quantile(0.99), sum.pauses.max(),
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
    for (const auto& [id, collection] : process) {
      if (collection.heap_after) last = collection.heap_after;
    }
    most = std::max(most, last);
  }
  return most;
}

}  // namespace tailfin::analysis
