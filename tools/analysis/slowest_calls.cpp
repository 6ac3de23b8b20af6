#include "tools/analysis/slowest_calls.hpp"

#include <algorithm>

#include "format/export/cells.hpp"
#include "format/model/calls.hpp"

namespace tailfin::analysis {
namespace {

constexpr size_t kMostText = 1024;

// Empty if the event has no such field, or it is null.
std::string FieldText(const model::Chunk& chunk, const model::Batch& batch,
                      const model::EventTable& table, size_t row, const char* name) {
  const model::EventType& type = chunk.constants.types[table.type];
  const std::optional<size_t> index = type.FindField(name);
  if (!index) return "";
  return exports::CellText(type.fields[*index], table.field(*index, row), chunk.constants,
                           batch.strings)
      .value_or("")
      .substr(0, kMostText);
}

}  // namespace

void SlowestCalls::BeginChunk(const model::Chunk& chunk) {
  const model::Process& process = chunk.process;
  process_ = dictionary_.processes.Add({process.pid, process.name, process.host, process.stream});
  methods_.assign(chunk.constants.methods.count() + 1, std::nullopt);
}

void SlowestCalls::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const auto field = TimedMethodField(chunk.constants.types[table.type]);
    for (size_t row = 0; field && row < table.rows(); ++row) {
      const auto method =
          Resolve(chunk.constants, static_cast<model::Id>(table.field(*field, row)));
      if (!method) continue;
      ++count_;
      if (calls_.size() == most_ && table.duration(row) <= calls_.front().duration) continue;
      const auto text = [&](const char* name) { return FieldText(chunk, batch, table, row, name); };
      std::string outcome = text("thrown");
      if (!outcome.empty()) outcome.insert(0, "threw ");
      if (text(model::kUnfinishedField) == "true") outcome = "unfinished";
      const model::Thread& thread = chunk.constants.threads[table.thread(row)];
      Keep({table.start(row), table.duration(row),
            dictionary_.threads.Add(
                {process_, thread.trace_id, thread.os_id, thread.java_id, thread.name()}),
            *method, std::move(outcome), text(model::kTraceIdField), text("arguments")});
    }
  }
}

std::optional<MethodId> SlowestCalls::Resolve(const model::Constants& constants, model::Id method) {
  auto& known = methods_[method];
  if (known) return *known;
  Method described = DescribeMethod(constants, method);
  if (!pattern_.Matches(described.name, described.library)) return known.emplace(std::nullopt);
  return known.emplace(dictionary_.tree.AddMethod(std::move(described)));
}

void SlowestCalls::Keep(Call call) {
  if (calls_.size() == most_) {
    std::ranges::pop_heap(calls_, std::greater(), &Call::duration);
    calls_.pop_back();
  }
  calls_.push_back(std::move(call));
  std::ranges::push_heap(calls_, std::greater(), &Call::duration);
}

}  // namespace tailfin::analysis
