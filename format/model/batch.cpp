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

void BatchExcerpt::Add(const EventType& type, const EventTable& table,
                       const std::vector<uint32_t>& rows) {
  if (rows.empty()) return;
  EventTable& copy = batch_.tables.emplace_back(table.type, type.fields.size());
  for (size_t index = 0; index < table.columns.size(); ++index) {
    Column& column = copy.columns[index];
    column.reserve(rows.size());
    for (const uint32_t row : rows) column.push_back(table.columns[index][row]);
    if (KindOfColumn(type, index) != FieldKind::kString) continue;
    for (uint64_t& cell : column) {
      if (cell != 0 && copied_strings_[cell] == 0) {
        copied_strings_[cell] = batch_.strings.Add(source_.strings[cell]);
      }
      cell = copied_strings_[cell];
    }
  }
}

}  // namespace tailfin::model
