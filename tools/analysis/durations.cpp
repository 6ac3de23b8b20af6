#include "tools/analysis/durations.hpp"

#include <bit>
#include <cmath>
#include <utility>

#include "format/model/loss.hpp"
#include "format/model/thread_time.hpp"
#include "tools/analysis/samples.hpp"

namespace tailfin::analysis {
namespace {

// The middle of the values that share the top 11 bits.
model::Nanos Rounded(model::Nanos value) {
  const int dropped = static_cast<int>(std::bit_width(static_cast<uint64_t>(value))) - 11;
  return dropped <= 0 ? value : (value >> dropped << dropped) + (int64_t{1} << (dropped - 1));
}

}  // namespace

void Distribution::Add(model::Nanos value) {
  value = std::max<model::Nanos>(value, 0);
  ++count_;
  total_ += static_cast<double>(value);
  squares_ += std::pow(static_cast<double>(value), 2);
  max_ = std::max(max_, value);
  ++counts_[is_rounded_ ? Rounded(value) : value];
  if (is_rounded_ || counts_.size() <= kMaxExactValues) return;
  is_rounded_ = true;
  for (const auto& [exact, count] : std::exchange(counts_, {})) counts_[Rounded(exact)] += count;
}

double Distribution::variance() const {
  const auto count = static_cast<double>(count_);
  return count_ < 2 ? 0 : std::max(squares_ - total_ * mean(), 0.0) / (count - 1);
}

model::Nanos Distribution::Quantile(double fraction) const {
  // The allowance keeps 0.99 times 100 from becoming rank 100.
  const double rank = std::ceil(fraction * static_cast<double>(count_) - 1e-7);
  if (rank >= static_cast<double>(count_)) return max_;
  std::vector<std::pair<model::Nanos, uint64_t>> sorted(counts_.begin(), counts_.end());
  std::sort(sorted.begin(), sorted.end());
  uint64_t seen = 0;
  for (const auto& [value, times] : sorted) {
    seen += times;
    if (static_cast<double>(seen) >= rank) return std::min(value, max_);
  }
  return max_;
}

void Durations::BeginChunk(const model::Chunk& chunk) {
  by_method_.assign(chunk.constants.methods.count() + 1, nullptr);
}

void Durations::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const model::EventType& type = chunk.constants.types[table.type];
    if (!type.has_duration || type.name == model::kLossTypeName || table.rows() == 0 ||
        model::SpreadWeightColumn(type))
      continue;
    const auto field = TimedMethodField(type);
    Distribution* const of_type = field ? nullptr : &subjects_[{type.name}];
    const auto of_method = [&](uint64_t id) {
      if (by_method_[id] == nullptr) {
        const Method method = DescribeMethod(chunk.constants, static_cast<model::Id>(id));
        by_method_[id] = &subjects_[{type.name, method.name, method.library}];
      }
      return by_method_[id];
    };
    for (size_t row = 0; row < table.rows(); ++row) {
      (field ? of_method(table.field(*field, row)) : of_type)->Add(table.duration(row));
    }
  }
}

}  // namespace tailfin::analysis
