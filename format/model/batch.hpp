// Events, in columns by type.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/model/constants.hpp"
#include "format/model/time.hpp"

namespace tailfin::model {

// No batch is larger, which bounds the memory of everything that streams a recording.
inline constexpr size_t kMaxBatchCells = 4 << 20;
inline constexpr size_t kMaxBatchText = 32 << 20;

// FieldKind says how to read a cell.
using Column = std::vector<uint64_t>;

// Every table has these four columns, zero where the type lacks one, and then one per field.
enum ColumnIndex : size_t { kStart, kDuration, kThread, kStack, kFirstField };

struct EventTable {
  Id type = kNone;
  std::vector<Column> columns;

  EventTable(Id type_id, size_t field_count) : type(type_id), columns(kFirstField + field_count) {}

  size_t rows() const { return columns[kStart].size(); }
  Nanos start(size_t row) const { return static_cast<Nanos>(columns[kStart][row]); }
  Nanos duration(size_t row) const { return static_cast<Nanos>(columns[kDuration][row]); }
  Nanos end(size_t row) const {
    return static_cast<Nanos>(columns[kStart][row] + columns[kDuration][row]);
  }
  Id thread(size_t row) const { return static_cast<Id>(columns[kThread][row]); }
  Id stack(size_t row) const { return static_cast<Id>(columns[kStack][row]); }
  uint64_t field(size_t index, size_t row) const { return columns[kFirstField + index][row]; }

  // One cell for each column.
  void AddRow(std::initializer_list<uint64_t> cells);
};

FieldKind KindOfColumn(const EventType& type, size_t column);

// The values of a batch's string fields. Index 0 is the null string, which reads as empty.
class Strings {
 public:
  uint32_t Add(std::string_view text) {
    bytes_ += text;
    ends_.push_back(static_cast<uint32_t>(bytes_.size()));
    return count();
  }
  std::string_view operator[](uint64_t index) const {
    return {bytes_.data() + ends_[index], ends_[index + 1] - ends_[index]};
  }
  uint32_t count() const { return static_cast<uint32_t>(ends_.size() - 2); }
  std::string_view bytes() const { return bytes_; }
  void Clear() {
    bytes_.clear();
    ends_.resize(2);
  }

 private:
  std::string bytes_;
  std::vector<uint32_t> ends_{0, 0};
};

// Some events of one chunk. A table's rows are grouped by thread rather than sorted by time, and
// the batches of a chunk are only roughly in order of time.
struct Batch {
  Strings strings;
  std::vector<EventTable> tables;
  // The time that the reader has asked about. An event that reaches beyond it keeps its duration,
  // and counts in a sum of time only with the part that lies within.
  TimeRange window = {};

  size_t rows() const;
  TimeRange Range() const;
};

// Some rows of a batch. It has only their strings, so the text of the others does not travel on.
class BatchExcerpt {
 public:
  explicit BatchExcerpt(const Batch& source)
      : source_(source), copied_strings_(source.strings.count() + 1) {
    batch_.window = source.window;
  }

  // `table` is one of the source's, and has this type.
  void Add(const EventType& type, const EventTable& table, const std::vector<uint32_t>& rows);

  Batch& batch() { return batch_; }

 private:
  const Batch& source_;
  std::vector<uint32_t> copied_strings_;  // By the source's index; 0 until it is used.
  Batch batch_;
};

}  // namespace tailfin::model
