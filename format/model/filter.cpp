#include "format/model/filter.hpp"

#include <numeric>

#include "format/model/calls.hpp"
#include "format/model/loss.hpp"
#include "format/model/thread_time.hpp"

namespace tailfin::model {
bool FilterSink::PassesWhole(const Chunk& chunk) const {
  return !filter_.type && !filter_.thread && filter_.trace_id.empty() &&
         filter_.window.Contains(chunk.range);
}

bool FilterSink::TakeTotals(const Chunk& chunk, const Totals& totals) {
  if (filter_.process && !filter_.process(chunk.process)) return true;
  if (!PassesWhole(chunk) || !next_.TakeTotals(chunk, totals)) return false;
  events_passed_ =
      std::accumulate(totals.events_by_type.begin(), totals.events_by_type.end(), events_passed_);
  return true;
}

void FilterSink::BeginChunk(const Chunk& chunk) {
  process_passes_ = !filter_.process || filter_.process(chunk.process);
  const Table<Thread>& threads = chunk.constants.threads;
  thread_passes_.assign(threads.count() + 1, !filter_.thread);
  for (Id id = 1; filter_.thread && id <= threads.count(); ++id) {
    thread_passes_[id] = filter_.thread(threads[id]);
  }
}

void FilterSink::Write(const Chunk& chunk, const Batch& batch) {
  if (!process_passes_) return;
  if (PassesWhole(chunk)) {
    Pass(chunk, batch);
    return;
  }
  BatchExcerpt passed(batch);
  passed.batch().window = {std::max(batch.window.from, filter_.window.from),
                           std::min(batch.window.to, filter_.window.to)};
  for (const EventTable& table : batch.tables) {
    const EventType& type = chunk.constants.types[table.type];
    if (filter_.type && !filter_.type(type)) continue;
    const std::vector<uint32_t> rows = SelectRows(type, table, batch.strings);
    passed.Add(type, table, rows);
    const std::optional<size_t> weights = SpreadWeightColumn(type);
    for (size_t row = 0; weights && row < rows.size(); ++row) {
      CutToWindow(filter_.window, *weights, row, passed.batch().tables.back());
    }
  }
  Pass(chunk, passed.batch());
}

void FilterSink::EndChunk(const Chunk& chunk) {
  if (chunk_begun_) next_.EndChunk(chunk);
  chunk_begun_ = false;
}

std::vector<uint32_t> FilterSink::SelectRows(const EventType& type, const EventTable& table,
                                             const Strings& strings) const {
  const bool any_thread = type.name == kLossTypeName;
  const bool any_request = any_thread || filter_.trace_id.empty();
  const std::optional<size_t> id_field = type.FindField(kTraceIdField);
  if (!any_request && (!id_field || type.fields[*id_field].kind != FieldKind::kString)) return {};
  std::vector<uint32_t> rows;
  for (uint32_t row = 0; row < table.rows(); ++row) {
    if ((any_thread || thread_passes_[table.thread(row)]) &&
        (any_request || strings[table.field(*id_field, row)] == filter_.trace_id) &&
        filter_.window.Overlaps({table.start(row), table.end(row)})) {
      rows.push_back(row);
    }
  }
  return rows;
}

void FilterSink::Pass(const Chunk& chunk, const Batch& batch) {
  if (batch.rows() == 0) return;
  if (!chunk_begun_) next_.BeginChunk(chunk);
  chunk_begun_ = true;
  events_passed_ += batch.rows();
  next_.Write(chunk, batch);
}

}  // namespace tailfin::model
