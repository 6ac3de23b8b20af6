#include "daemon/features/jdk_events/first_weights.hpp"

#include <algorithm>
#include <numeric>

namespace tailfin::daemon {

void FirstWeights::Correct(const model::Constants& constants, model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    if (constants.types[table.type].name == "jdk.ThreadAllocationStatistics") {
      NoteBaselines(constants, table);
    }
  }
  for (model::EventTable& table : batch.tables) {
    if (!baselines_.empty() && constants.types[table.type].name == "jdk.ObjectAllocationSample") {
      CorrectSamples(constants, table);
    }
  }
}

// JFR lists the threads again for every chunk. The events of one list have the same time, but for
// our rounding.
void FirstWeights::NoteBaselines(const model::Constants& constants,
                                 const model::EventTable& table) {
  const model::EventType& type = constants.types[table.type];
  const auto bytes = type.FindField("allocated");
  const auto thread = type.FindField("thread");
  if (!bytes || !thread || type.fields[*thread].kind != model::FieldKind::kThread) return;
  if (!noted_at_ && table.rows() != 0) noted_at_ = std::ranges::min(table.columns[model::kStart]);
  for (size_t row = 0; row < table.rows(); ++row) {
    if (table.start(row) > *noted_at_ + model::kMillisecond) continue;
    const model::Thread& listed =
        constants.threads[static_cast<model::Id>(table.field(*thread, row))];
    baselines_[listed.java_id] = {std::max<int64_t>(table.field(*bytes, row), 0),
                                  listed.java_name.starts_with("ForkJoinPool-")};
  }
}

// A virtual thread's sample weighs what its carrier has allocated, and does not say which that is.
// It is the first of the carrier with the most bytes that it can account for.
std::optional<int64_t> FirstWeights::TakeBaseline(const model::Thread& thread, int64_t weight) {
  auto found = baselines_.find(thread.java_id);
  for (auto other = baselines_.begin(); thread.is_virtual && other != baselines_.end(); ++other) {
    const auto [bytes, may_carry] = other->second;
    if (may_carry && bytes <= weight &&
        (found == baselines_.end() || bytes > found->second.bytes)) {
      found = other;
    }
  }
  if (found == baselines_.end()) return std::nullopt;
  return baselines_.extract(found).mapped().bytes;
}

void FirstWeights::CorrectSamples(const model::Constants& constants, model::EventTable& table) {
  const model::EventType& type = constants.types[table.type];
  const auto field = type.FindField("weight");
  if (!field || type.fields[*field].kind != model::FieldKind::kLong) return;
  std::vector<size_t> rows(table.rows());
  std::iota(rows.begin(), rows.end(), 0);
  std::ranges::sort(rows, {}, [&](size_t row) { return table.start(row); });
  for (const size_t row : rows) {
    uint64_t& cell = table.columns[model::kFirstField + *field][row];
    const auto weight = static_cast<int64_t>(cell);
    const std::optional<int64_t> baseline =
        TakeBaseline(constants.threads[table.thread(row)], weight);
    if (!baseline) continue;
    // A lighter sample is not the thread's first: that went to an earlier recording. One that came
    // just before the list weighs a little less than the list says.
    if (weight >= *baseline) {
      cell = weight - *baseline;
    } else if (table.start(row) <= *noted_at_ && weight > *baseline / 2) {
      cell = 0;
    }
  }
}

}  // namespace tailfin::daemon
