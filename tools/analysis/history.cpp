#include "tools/analysis/history.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

namespace tailfin::analysis {
namespace {

// Fewer ticks than this would show as steps in the timeline.
constexpr int kFewestTickBits = 11;

}  // namespace

int ShiftFor(model::TimeRange range, int tick_bits) {
  if (range.empty()) return 0;
  const uint64_t span = static_cast<uint64_t>(range.to) - static_cast<uint64_t>(range.from);
  return std::max(static_cast<int>(std::bit_width(span)) - tick_bits, 0);
}

double History::Row::WeightIn(model::TimeRange window) const {
  const auto whole = static_cast<double>(weight);
  if (window.Contains({time, end})) return whole;
  if (end == time) return 0;
  return whole * LengthOf({std::max(time, window.from), std::min(end, window.to)}) /
         LengthOf({time, end});
}

void History::Add(const Sample& sample) {
  model::Nanos end = 0;
  if (__builtin_add_overflow(sample.time, std::max<model::Nanos>(sample.span, 0), &end))
    end = INT64_MAX;
  range_.Extend({sample.time, end});
  rows_.push_back({sample.measure, sample.thread, sample.stack, sample.wait, sample.time, end,
                   sample.weight, 1, sample.detail});
  if (rows_.size() >= most_rows_) MakeRoom();
}

void History::MakeRoom() {
  const int coarsest = ShiftFor(range_, kFewestTickBits);
  for (Merge(coarsest - 6); rows_.size() > most_rows_ / 2 && shift_ < coarsest;) {
    Merge(std::min(shift_ + 2, coarsest));
  }
  most_rows_ = std::max(most_rows_, 2 * rows_.size());
}

void History::Merge(int shift) {
  shift_ = std::max(shift_, shift);
  const auto key = [this](const Row& row) {
    return std::tuple(row.measure, row.thread, row.time >> shift_, row.stack, row.wait, row.detail,
                      row.end >> shift_);
  };
  std::sort(rows_.begin(), rows_.end(),
            [&](const Row& left, const Row& right) { return key(left) < key(right); });
  size_t kept = 0;
  for (const Row& row : rows_) {
    if (kept == 0 || key(rows_[kept - 1]) != key(row)) {
      rows_[kept++] = row;
      continue;
    }
    rows_[kept - 1].count += row.count;
    exports::AddWeight(row.weight, rows_[kept - 1].weight);
  }
  rows_.resize(kept);
}

}  // namespace tailfin::analysis
