#include "format/export/ordered_sink.hpp"

#include <algorithm>

namespace tailfin::exports {
namespace {

constexpr size_t kWriteSize = 128 << 10;

struct Place {
  model::Nanos start;
  model::Nanos end;
  uint32_t table;
  uint32_t row;
};

}  // namespace

void OrderedSink::Write(const model::Chunk& chunk, const model::Batch& batch) {
  size_t cells = batch.strings.count() + batch.strings.bytes().size() / sizeof(uint64_t);
  for (const model::EventTable& table : batch.tables) {
    cells += (table.rows() + 4) * table.columns.size();  // An empty column is as large as 4 cells.
  }
  if (cells_ + cells > kSortedCells) Flush(chunk);
  cells_ += cells;
  batches_.push_back(batch);
}

void OrderedSink::Flush(const model::Chunk& chunk) {
  std::vector<std::pair<const model::Strings*, const model::EventTable*>> tables;
  std::vector<Place> places;
  size_t rows = 0;
  for (const model::Batch& batch : batches_) rows += batch.rows();
  places.reserve(rows);
  for (const model::Batch& batch : batches_) {
    for (const model::EventTable& table : batch.tables) {
      for (uint32_t row = 0; row < table.rows(); ++row) {
        places.push_back(
            {table.start(row), table.end(row), static_cast<uint32_t>(tables.size()), row});
      }
      tables.emplace_back(&batch.strings, &table);
    }
  }
  std::stable_sort(places.begin(), places.end(), [](const Place& a, const Place& b) {
    return a.start != b.start ? a.start < b.start : a.end > b.end;
  });

  std::string out;
  for (const Place& place : places) {
    const auto [strings, table] = tables[place.table];
    Append({chunk, chunk.constants.types[table->type], *strings, *table, place.row}, out);
    if (out.size() < kWriteSize) continue;
    output_.Write(out);
    out.clear();
  }
  output_.Write(out);
  batches_.clear();
  cells_ = 0;
}

}  // namespace tailfin::exports
