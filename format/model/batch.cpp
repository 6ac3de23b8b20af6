#include "format/model/batch.hpp"

namespace tailfin::model {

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
    for (size_t row = 0; row < table.rows(); ++row)
      range.Extend({table.start(row), table.end(row)});
  }
  return range;
}

}  // namespace tailfin::model
