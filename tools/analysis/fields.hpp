// An event's fields by name, for types that may lack them or come from another recorder.
#pragma once

#include <bit>
#include <cmath>
#include <string_view>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

class EventRow {
 public:
  EventRow(const model::Chunk& chunk, const model::Batch& batch, const model::EventTable& table,
           size_t row)
      : constants_(chunk.constants), strings_(batch.strings), table_(table), row_(row) {}

  const model::EventType& type() const { return constants_.types[table_.type]; }
  model::Nanos start() const { return table_.start(row_); }
  model::Nanos end() const { return table_.end(row_); }
  model::Id stack() const { return table_.stack(row_); }
  const model::Thread& thread() const { return constants_.threads[table_.thread(row_)]; }

  // A string, or the name of a class or a thread; empty if there is no such field.
  std::string_view Text(std::string_view name) const {
    const auto [kind, cell] = Cell(name);
    if (kind == model::FieldKind::kClass)
      return constants_.classes[static_cast<model::Id>(cell)].name;
    if (kind == model::FieldKind::kThread)
      return constants_.threads[static_cast<model::Id>(cell)].name();
    return kind == model::FieldKind::kString ? strings_[cell] : std::string_view();
  }
  // These two give 0 if there is no such number.
  int64_t Integer(std::string_view name) const {
    const auto [kind, cell] = Cell(name);
    return kind <= model::FieldKind::kLong ? static_cast<int64_t>(cell) : 0;
  }
  double Real(std::string_view name) const {
    const auto [kind, cell] = Cell(name);
    if (kind != model::FieldKind::kFloat && kind != model::FieldKind::kDouble)
      return static_cast<double>(Integer(name));
    return std::isfinite(std::bit_cast<double>(cell)) ? std::bit_cast<double>(cell) : 0;
  }

 private:
  std::pair<model::FieldKind, uint64_t> Cell(std::string_view name) const {
    const auto field = type().FindField(name);
    if (!field) return {model::FieldKind::kValue, 0};
    return {type().fields[*field].kind, table_.field(*field, row_)};
  }

  const model::Constants& constants_;
  const model::Strings& strings_;
  const model::EventTable& table_;
  size_t row_;
};

template <class Visit>
void ForEachRowOf(std::string_view type, const model::Chunk& chunk, const model::Batch& batch,
                  const Visit& visit) {
  for (const model::EventTable& table : batch.tables) {
    if (chunk.constants.types[table.type].name != type) continue;
    for (size_t row = 0; row < table.rows(); ++row) visit(EventRow(chunk, batch, table, row));
  }
}

}  // namespace tailfin::analysis
