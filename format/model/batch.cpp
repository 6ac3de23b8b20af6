#include "format/model/batch.hpp"

#include "common/base/wide_loops.hpp"

namespace tailfin::model {
namespace {

TAILFIN_WIDE_LOOPS TimeRange RangeOf(const uint64_t* starts, const uint64_t* durations,
                                     size_t rows) {
  Nanos from = TimeRange::Empty().from;
  Nanos to = TimeRange::Empty().to;
  for (size_t row = 0; row < rows; ++row) {
    from = std::min(from, static_cast<Nanos>(starts[row]));
    to = std::max(to, static_cast<Nanos>(starts[row] + durations[row]));
  }
  return {from, to};
}

}  // namespace

void EventTable::AddRow(std::initializer_list<uint64_t> cells) {
  size_t column = 0;
  for (const uint64_t cell : cells) columns.at(column++).push_back(cell);
}

FieldKind KindOfColumn(const EventType& type, size_t column) {
  if (column >= kFirstField) return type.fields[column - kFirstField].kind;
  if (column == kThread) return FieldKind::kThread;
  return column == kStack ? FieldKind::kStack : FieldKind::kLong;
}

size_t Batch::rows() const {
  size_t total = 0;
  for (const EventTable& table : tables) total += table.rows();
  return total;
}

TimeRange Batch::Range() const {
  TimeRange range = TimeRange::Empty();
  for (const EventTable& table : tables) {
    range.Extend(
        RangeOf(table.columns[kStart].data(), table.columns[kDuration].data(), table.rows()));
  }
  return range;
}

}  // namespace tailfin::model
