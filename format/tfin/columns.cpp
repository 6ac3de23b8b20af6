#include "format/tfin/columns.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "format/base/wide_loops.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::tfin {
namespace {

using model::Column;

// What is stored in the place of cell i. All arithmetic wraps.
enum class Transform : uint8_t {
  kOffset,  // cell[i] - base
  kDelta,   // ZigZag(cell[i] - cell[i - 1]), with base before the first
  kGap,     // For starts: ZigZag(start[i] - end[i - 1]), with the anchor before the first
};

// A shorter plane does not earn back an entropy table of its own.
constexpr size_t kShortestPlaneWorthACut = 512;

uint64_t ZigZag(uint64_t value) {
  return (value << 1) ^ static_cast<uint64_t>(static_cast<int64_t>(value) >> 63);
}
uint64_t UnZigZag(uint64_t value) { return (value >> 1) ^ (0 - (value & 1)); }

TAILFIN_WIDE_LOOPS uint64_t Lowest(const Column& cells) {
  int64_t lowest = INT64_MAX;
  for (const uint64_t cell : cells) lowest = std::min(lowest, static_cast<int64_t>(cell));
  return lowest;
}

// Judges by a sample whether the column counts up, as ids and clocks do.
bool DeltasAreSmaller(const Column& cells, uint64_t lowest) {
  constexpr size_t kSamples = 64;
  size_t delta_bits = 0;
  size_t offset_bits = 0;
  // An odd stride does not fall into step with values that repeat at a power of two.
  for (size_t i = 1; i < cells.size(); i += (cells.size() / kSamples) | 1) {
    delta_bits += std::bit_width(ZigZag(cells[i] - cells[i - 1]));
    offset_bits += std::bit_width(cells[i] - lowest);
  }
  return delta_bits * 3 < offset_bits * 2;
}

class ColumnWriter {
 public:
  void Clear() {
    bytes_.clear();
    cuts_.clear();
  }

  void WriteStrings(const model::Strings& strings) {
    Column lengths(strings.count());
    for (uint32_t i = 0; i < strings.count(); ++i) lengths[i] = strings[i + 1].size();
    Append(bytes_, strings.count());
    WriteColumn(lengths);
    bytes_ += strings.bytes();
  }

  TAILFIN_WIDE_LOOPS void WriteTable(const model::EventTable& table, model::Nanos anchor) {
    const uint64_t* const starts = table.columns[model::kStart].data();
    const uint64_t* const durations = table.columns[model::kDuration].data();
    WritePlanes(Transform::kGap, 0, table.rows(), ZigZag(starts[0] - anchor), [=](size_t row) {
      return ZigZag(starts[row] - starts[row - 1] - durations[row - 1]);
    });
    for (size_t column = model::kDuration; column < table.columns.size(); ++column) {
      WriteColumn(table.columns[column]);
    }
  }

  void CompressInto(std::string& out) const { Compress(bytes_, cuts_, out); }

 private:
  TAILFIN_WIDE_LOOPS void WriteColumn(const Column& cells) {
    uint64_t differences = 0;
    for (const uint64_t cell : cells) differences |= cell ^ cells.front();
    const uint64_t base = cells.empty() ? 0 : differences == 0 ? cells.front() : Lowest(cells);
    if (differences == 0) {
      WriteHeading(Transform::kOffset, 0, base);
    } else if (DeltasAreSmaller(cells, base)) {
      WritePlanes(Transform::kDelta, cells.front(), cells.size(), 0,
                  [cell = cells.data()](size_t row) { return ZigZag(cell[row] - cell[row - 1]); });
    } else {
      WritePlanes(Transform::kOffset, base, cells.size(), cells.front() - base,
                  [base, cell = cells.data()](size_t row) { return cell[row] - base; });
    }
  }

  void WriteHeading(Transform transform, uint8_t width, uint64_t base) {
    Append(bytes_, transform);
    Append(bytes_, width);
    Append(bytes_, base);
  }

  // Byte k of every value goes into plane k. The bytes of one plane are alike, which suits zstd's
  // entropy coder better than varints do, and the loops have no branches.
  template <class ValueOfRow>
  [[gnu::always_inline]] void WritePlanes(Transform transform, uint64_t base, size_t rows,
                                          uint64_t first_value, ValueOfRow value_of_row) {
    if (values_.size() < rows) values_.resize(rows);
    uint64_t* const values = values_.data();
    uint64_t all_bits = values[0] = first_value;
    for (size_t row = 1; row < rows; ++row) all_bits |= values[row] = value_of_row(row);

    const size_t width = (std::bit_width(all_bits) + 7) / 8;
    WriteHeading(transform, static_cast<uint8_t>(width), base);
    for (size_t plane = 0; plane < width; ++plane) {
      const size_t start = bytes_.size();
      if (rows >= kShortestPlaneWorthACut) cuts_.push_back(start);
      bytes_.resize(start + rows);
      char* __restrict const out = bytes_.data() + start;
      for (size_t row = 0; row < rows; ++row)
        out[row] = static_cast<char>(values[row] >> (8 * plane));
    }
  }

  std::string bytes_;
  std::vector<size_t> cuts_;
  Column values_;
};

// Undoes every transform but kGap, which needs the durations too.
Transform ReadColumn(std::string_view& bytes, size_t rows, Column& cells) {
  const auto transform = Take<Transform>(bytes);
  const auto width = Take<uint8_t>(bytes);
  auto base = Take<uint64_t>(bytes);
  if (transform > Transform::kGap || width > sizeof(uint64_t)) {
    throw Malformed("a column has an unknown encoding");
  }
  cells.assign(rows, 0);
  for (size_t plane = 0; plane < width; ++plane) {
    const auto* const in = reinterpret_cast<const uint8_t*>(Take(bytes, rows).data());
    uint64_t* __restrict const out = cells.data();
    for (size_t row = 0; row < rows; ++row) out[row] |= uint64_t{in[row]} << (8 * plane);
  }
  if (transform == Transform::kOffset) {
    for (uint64_t& cell : cells) cell += base;
  } else if (transform == Transform::kDelta) {
    for (uint64_t& cell : cells) cell = base += UnZigZag(cell);
  }
  return transform;
}

void ReadStrings(std::string_view& bytes, model::Strings& strings) {
  const auto count = Take<uint32_t>(bytes);
  if (count > model::kMaxBatchCells) throw Malformed("a block has too many strings");
  Column lengths;
  ReadColumn(bytes, count, lengths);
  for (const uint64_t length : lengths) strings.Add(Take(bytes, length));
}

void ReadTable(std::string_view& bytes, size_t rows, model::Nanos anchor,
               model::EventTable& table) {
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const bool is_gap = ReadColumn(bytes, rows, table.columns[column]) == Transform::kGap;
    if (is_gap != (column == model::kStart)) throw Malformed("a column has the wrong encoding");
  }
  uint64_t previous_end = anchor;
  for (size_t row = 0; row < rows; ++row) {
    uint64_t& start = table.columns[model::kStart][row];
    start = previous_end + UnZigZag(start);
    previous_end = start + table.columns[model::kDuration][row];
  }
}

}  // namespace

void EncodeEvents(const model::Batch& batch, model::Nanos anchor, std::string& out) {
  thread_local ColumnWriter writer;  // Keeps its buffers warm from block to block.
  writer.Clear();
  writer.WriteStrings(batch.strings);
  for (const model::EventTable& table : batch.tables) {
    if (table.rows() != 0) writer.WriteTable(table, anchor);
  }
  writer.CompressInto(out);
}

model::Batch DecodeEvents(std::string_view compressed, model::Nanos anchor,
                          const std::vector<TableShape>& shapes) {
  const std::string decompressed = Decompress(compressed);
  std::string_view bytes = decompressed;
  model::Batch batch;
  ReadStrings(bytes, batch.strings);
  size_t cells = 0;
  for (const TableShape& shape : shapes) {
    if (shape.rows == 0 || shape.rows > model::kMaxBatchCells ||
        (cells += shape.rows * (model::kFirstField + shape.fields)) > model::kMaxBatchCells) {
      throw Malformed("a block has an empty table, or more cells than the format allows");
    }
    ReadTable(bytes, shape.rows, anchor, batch.tables.emplace_back(shape.type, shape.fields));
  }
  return batch;
}

}  // namespace tailfin::tfin
