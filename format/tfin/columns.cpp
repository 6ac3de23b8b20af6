#include "format/tfin/columns.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "common/base/wide_loops.hpp"
#include "format/tfin/compression.hpp"
#include "format/tfin/numbers.hpp"
#include "format/tfin/width_code.hpp"

namespace tailfin::tfin {
namespace {

using model::Column;

// What is stored in the place of cell i. All arithmetic wraps.
enum class Transform : uint8_t {
  kOffset,  // cell[i] - base
  kDelta,   // ZigZag(cell[i] - cell[i - 1]), with base before the first
  kGap,     // For starts: ZigZag(start[i] - end[i - 1]), with the anchor before the first
};

// The byte behind the transform says how the numbers are stored: up to 8, in that many planes.
constexpr uint8_t kInRuns = 9;
constexpr uint8_t kInWidthCode = 10;

// A shorter column does not earn back an entropy table for each plane, or a code of its own.
constexpr size_t kShortestLongColumn = 512;
constexpr size_t kShortestMeanRun = 16;
constexpr uint8_t kBlocksPerTrial = 128;

using Numbers = std::span<const uint64_t>;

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

// What zstd gets.
struct Planes {
  // Byte k of every number goes into plane k. The bytes of one plane are alike, which suits zstd's
  // entropy coder better than varints do, and the loops have no branches.
  TAILFIN_WIDE_LOOPS void Add(Numbers numbers, size_t width) {
    const size_t rows = numbers.size();
    for (size_t plane = 0; plane < width; ++plane) {
      const size_t start = bytes.size();
      if (rows >= kShortestLongColumn) cuts.push_back(start);
      bytes.resize(start + rows);
      char* __restrict const out = bytes.data() + start;
      for (size_t row = 0; row < rows; ++row)
        out[row] = static_cast<char>(numbers[row] >> (8 * plane));
    }
  }
  void Clear() {
    bytes.clear();
    cuts.clear();
  }

  std::string bytes;
  std::vector<size_t> cuts;
};

class ColumnWriter {
 public:
  void Clear() {
    planes_.Clear();
    coded_size_ = 0;
  }

  void WriteStrings(const model::Strings& strings) {
    Column lengths(strings.count());
    for (uint32_t i = 0; i < strings.count(); ++i) lengths[i] = strings[i + 1].size();
    Append(planes_.bytes, strings.count());
    ColumnHabit always_zstd{kBlocksPerTrial, false};
    WriteColumn(lengths, always_zstd);
    planes_.bytes += strings.bytes();
  }

  TAILFIN_WIDE_LOOPS void WriteTable(const model::EventTable& table, model::Nanos anchor,
                                     ColumnHabit* habits) {
    const uint64_t* const starts = table.columns[model::kStart].data();
    const uint64_t* const durations = table.columns[model::kDuration].data();
    WriteNumbers(
        Transform::kGap, 0, table.rows(), habits[model::kStart], ZigZag(starts[0] - anchor),
        [=](size_t row) { return ZigZag(starts[row] - starts[row - 1] - durations[row - 1]); });
    for (size_t column = model::kDuration; column < table.columns.size(); ++column) {
      WriteColumn(table.columns[column], habits[column]);
    }
  }

  void AppendTo(std::string& out) const {
    Compress(planes_.bytes, planes_.cuts, out);
    out.append(coded_, 0, coded_size_);
  }

 private:
  TAILFIN_WIDE_LOOPS void WriteColumn(const Column& cells, ColumnHabit& habit) {
    const uint64_t first = cells.empty() ? 0 : cells.front();
    uint64_t differences = 0;
    auto lowest = static_cast<int64_t>(first);
    for (const uint64_t cell : cells) {
      differences |= cell ^ first;
      lowest = std::min(lowest, static_cast<int64_t>(cell));
    }
    const auto base = static_cast<uint64_t>(lowest);
    if (differences == 0) {
      WriteHeading(Transform::kOffset, 0, base);
    } else if (DeltasAreSmaller(cells, base)) {
      WriteNumbers(Transform::kDelta, first, cells.size(), habit, 0,
                   [cell = cells.data()](size_t row) { return ZigZag(cell[row] - cell[row - 1]); });
    } else {
      WriteNumbers(Transform::kOffset, base, cells.size(), habit, first - base,
                   [base, cell = cells.data()](size_t row) { return cell[row] - base; });
    }
  }

  void WriteHeading(Transform transform, uint8_t storage, uint64_t base) {
    Append(planes_.bytes, transform);
    Append(planes_.bytes, storage);
    Append(planes_.bytes, base);
  }

  template <class NumberOfRow>
  [[gnu::always_inline]] void WriteNumbers(Transform transform, uint64_t base, size_t rows,
                                           ColumnHabit& habit, uint64_t first_number,
                                           NumberOfRow number_of_row) {
    if (numbers_.size() < rows) numbers_.resize(rows);
    uint64_t* const numbers = numbers_.data();
    uint64_t all_bits = numbers[0] = first_number;
    for (size_t row = 1; row < rows; ++row) all_bits |= numbers[row] = number_of_row(row);
    Store(transform, base, {numbers, rows}, std::bit_width(all_bits), habit);
  }

  void Store(Transform transform, uint64_t base, Numbers numbers, int bits, ColumnHabit& habit) {
    const bool is_long = numbers.size() >= kShortestLongColumn;
    if (is_long && FindRuns(numbers)) {
      WriteHeading(transform, kInRuns, base);
      Append(planes_.bytes, static_cast<uint32_t>(run_lengths_.size()));
      for (const Column* list : {&run_lengths_, &run_numbers_}) {
        const int width = WidthOf(std::bit_width(std::ranges::max(*list)));
        Append(planes_.bytes, static_cast<uint8_t>(width));
        planes_.Add(*list, width);
      }
    } else if (const auto code = is_long ? CodeIfNoisy(numbers, bits, habit) : std::nullopt) {
      WriteHeading(transform, kInWidthCode, base);
      code->Describe(planes_.bytes);
    } else {
      WriteHeading(transform, WidthOf(bits), base);
      planes_.Add(numbers, WidthOf(bits));
    }
  }

  // It gives up as soon as the runs so far are too short, but for a few at the start.
  bool FindRuns(Numbers numbers) {
    constexpr size_t kSpareRuns = 16;
    run_lengths_.clear();
    run_numbers_.clear();
    for (auto run = numbers.begin(); run != numbers.end();) {
      if (run_lengths_.size() > kSpareRuns + (run - numbers.begin()) / kShortestMeanRun)
        return false;
      const auto end = std::find_if(run, numbers.end(),
                                    [first = *run](uint64_t number) { return number != first; });
      run_lengths_.push_back(end - run);
      run_numbers_.push_back(*run);
      run = end;
    }
    return true;
  }

  // Adds the numbers to the coded ones, unless zstd makes much less of them.
  std::optional<WidthCode> CodeIfNoisy(Numbers numbers, int bits, ColumnHabit& habit) {
    if (bits > WidthCode::kWidestNumber) return std::nullopt;
    const bool is_trial = habit.blocks_until_trial == 0;
    habit.blocks_until_trial = (is_trial ? kBlocksPerTrial : habit.blocks_until_trial) - 1;
    if (!is_trial && !habit.is_noisy) return std::nullopt;

    const WidthCode code(numbers, bits);
    coded_.resize(std::max(coded_.size(), coded_size_ + WidthCode::RoomFor(numbers.size())));
    const size_t size = code.Write(numbers, &coded_[coded_size_]) - &coded_[coded_size_];
    if (is_trial) {
      Planes planes;
      planes.Add(numbers, WidthOf(bits));
      std::string compressed;
      Compress(planes.bytes, planes.cuts, compressed);
      // A quarter more, and half a bit for each number, is what the speed is worth.
      habit.is_noisy = size <= compressed.size() * 5 / 4 + numbers.size() / 16;
    }
    if (!habit.is_noisy) return std::nullopt;
    coded_size_ += size;
    return code;
  }

  static uint8_t WidthOf(int bits) { return (bits + 7) / 8; }

  Planes planes_;
  std::string coded_;  // Longer than what it holds, so that its room is not cleared each time.
  size_t coded_size_ = 0;
  Column numbers_, run_lengths_, run_numbers_;
};

// What is left of a block's events.
struct Unread {
  std::string_view bytes;  // Decompressed.
  std::string_view coded;
};

void ReadPlanes(std::string_view& bytes, size_t width, size_t rows, Column& numbers) {
  if (width > sizeof(uint64_t)) throw Malformed("a column has an unknown encoding");
  numbers.assign(rows, 0);
  for (size_t plane = 0; plane < width; ++plane) {
    const auto* const in = reinterpret_cast<const uint8_t*>(Take(bytes, rows).data());
    uint64_t* __restrict const out = numbers.data();
    for (size_t row = 0; row < rows; ++row) out[row] |= uint64_t{in[row]} << (8 * plane);
  }
}

void ReadRuns(std::string_view& bytes, size_t rows, Column& numbers) {
  const auto runs = Take<uint32_t>(bytes);
  if (runs > rows) throw Malformed("a column has more runs than rows");
  Column lengths, run_numbers;
  for (Column* list : {&lengths, &run_numbers})
    ReadPlanes(bytes, Take<uint8_t>(bytes), runs, *list);
  numbers.clear();
  numbers.reserve(rows);
  size_t run = 0;
  for (; run < runs && lengths[run] <= rows - numbers.size(); ++run) {
    numbers.insert(numbers.end(), lengths[run], run_numbers[run]);
  }
  if (run != runs || numbers.size() != rows) throw Malformed("a column's runs do not fit its rows");
}

// Undoes every transform but kGap, which needs the durations too.
Transform ReadColumn(Unread& unread, size_t rows, Column& cells) {
  const auto transform = Take<Transform>(unread.bytes);
  const auto storage = Take<uint8_t>(unread.bytes);
  auto base = Take<uint64_t>(unread.bytes);
  if (transform > Transform::kGap) throw Malformed("a column has an unknown encoding");
  if (storage == kInRuns) {
    ReadRuns(unread.bytes, rows, cells);
  } else if (storage == kInWidthCode) {
    cells.resize(rows);
    WidthCode(unread.bytes).Read(unread.coded, cells);
  } else {
    ReadPlanes(unread.bytes, storage, rows, cells);
  }
  if (transform == Transform::kOffset) {
    for (uint64_t& cell : cells) cell += base;
  } else if (transform == Transform::kDelta) {
    for (uint64_t& cell : cells) cell = base += UnZigZag(cell);
  }
  return transform;
}

void ReadStrings(Unread& unread, model::Strings& strings) {
  const auto count = Take<uint32_t>(unread.bytes);
  if (count > model::kMaxBatchCells) throw Malformed("a block has too many strings");
  Column lengths;
  ReadColumn(unread, count, lengths);
  for (const uint64_t length : lengths) strings.Add(Take(unread.bytes, length));
}

void ReadTable(Unread& unread, size_t rows, model::Nanos anchor, model::EventTable& table) {
  for (size_t column = 0; column < table.columns.size(); ++column) {
    const bool is_gap = ReadColumn(unread, rows, table.columns[column]) == Transform::kGap;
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

void EncodeEvents(const model::Batch& batch, model::Nanos anchor, ColumnHabits& habits,
                  std::string& out) {
  thread_local ColumnWriter writer;  // Keeps its buffers warm from block to block.
  writer.Clear();
  writer.WriteStrings(batch.strings);
  for (const model::EventTable& table : batch.tables) {
    if (table.rows() == 0) continue;
    if (habits.size() <= table.type) habits.resize(table.type + 1);
    habits[table.type].resize(table.columns.size());
    writer.WriteTable(table, anchor, habits[table.type].data());
  }
  writer.AppendTo(out);
}

model::Batch DecodeEvents(std::string_view part, model::Nanos anchor,
                          const std::vector<TableShape>& shapes) {
  const std::string decompressed = Decompress(TakeFrame(part));
  Unread unread{decompressed, part};
  model::Batch batch;
  ReadStrings(unread, batch.strings);
  size_t cells = 0;
  for (const TableShape& shape : shapes) {
    if (shape.rows == 0 || shape.rows > model::kMaxBatchCells ||
        (cells += shape.rows * (model::kFirstField + shape.fields)) > model::kMaxBatchCells) {
      throw Malformed("a block has an empty table, or more cells than the format allows");
    }
    ReadTable(unread, shape.rows, anchor, batch.tables.emplace_back(shape.type, shape.fields));
  }
  return batch;
}

}  // namespace tailfin::tfin
