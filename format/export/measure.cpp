#include "format/export/measure.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "format/export/sample_types.hpp"
#include "format/model/type_facts.hpp"

namespace tailfin::exports {
namespace {

using model::FieldKind;
using States = Measure::States;

struct KnownMeasure {
  std::string_view name;
  const char* unit;
  bool is_sampled_time = false;
};

// In the order of their ranks. "cpu_wall" is the wall samples of threads that were running.
constexpr auto kKnownMeasures = std::to_array<KnownMeasure>({
    {"cpu", "nanoseconds", true},
    {"cpu_time", "nanoseconds", true},
    {"wall", "nanoseconds", true},
    {"runnable", "nanoseconds", true},
    {"alloc", "bytes"},
    {"alloc_tlab", "bytes"},
    {"lock", "nanoseconds"},
    {"counter", "count"},
    {"live", "bytes"},
    {"gc", "nanoseconds"},
    {"malloc", "bytes"},
    {"exceptions", "count"},
    {"cpu_wall", "nanoseconds", true},
});
constexpr int kOtherRank = 100;

// Formats before 2.0 call the JDK's types "com.oracle.jdk.*".
std::string_view ModernName(std::string_view name) {
  constexpr std::string_view kOldPrefix = "com.oracle.";
  return name.starts_with(kOldPrefix) ? name.substr(kOldPrefix.size()) : name;
}

std::optional<size_t> ColumnOf(const model::EventType& type, std::string_view name, FieldKind first,
                               FieldKind last) {
  const auto field = name.empty() ? std::nullopt : type.FindField(name);
  if (!field || type.fields[*field].kind < first || type.fields[*field].kind > last)
    return std::nullopt;
  return model::kFirstField + *field;
}

std::optional<size_t> WeightColumn(const model::EventType& type, const SampleType& row) {
  if (row.weight_field == "duration" && type.has_duration) return model::kDuration;
  return ColumnOf(type, row.weight_field, FieldKind::kByte, FieldKind::kLong);
}

Timeline TimelineFact(const model::EventType& type, std::string_view name) {
  const std::string* const text = model::FindFact(type, name);
  return text != nullptr ? Timeline::Parse(*text) : Timeline();
}

Measure MakeMeasure(const model::EventType& type, const SampleType& row, std::string_view name,
                    const Timeline& interval = {}, States states = States::kAll) {
  const auto* const known = std::ranges::find(kKnownMeasures, name, &KnownMeasure::name);
  Measure measure{
      .rank = static_cast<int>(known - kKnownMeasures.begin()),
      .name = std::string(name),
      .is_known = true,
      .is_sampled_time = known->is_sampled_time,
      .weight_column = WeightColumn(type, row),
      .interval = interval,
      .times_column = ColumnOf(type, row.times_field, FieldKind::kByte, FieldKind::kDouble),
      .first_weights = TimelineFact(type, kFirstWeightsFact),
      .states = states};
  if (measure.weight_column || !interval.empty()) measure.weight_unit = known->unit;
  measure.times_is_real =
      measure.times_column && model::KindOfColumn(type, *measure.times_column) > FieldKind::kLong;
  if (const Timeline listed = TimelineFact(type, kListedAtFact); !listed.empty())
    measure.listed_at = listed.At(0);
  if (states != States::kAll)
    measure.state_column = ColumnOf(type, "state", FieldKind::kString, FieldKind::kString);
  return measure;
}

// async-profiler has one engine for CPU time or a counter, and one for wall time. Unless the second
// batches its samples, both write jdk.ExecutionSample.
std::vector<Measure> MeasuresByEngine(const model::EventType& type, const SampleType& row) {
  const Timeline cpu = TimelineFact(type, kCpuIntervalFact);
  const Timeline wall = TimelineFact(type, kWallIntervalFact);
  const std::string* const counter = model::FindFact(type, kCounterFact);
  const bool is_wall_only = !wall.empty() && cpu.empty() && counter == nullptr;
  std::vector<Measure> measures;
  if (row.measure == "cpu" && !is_wall_only) {
    measures.push_back(MakeMeasure(type, row, counter != nullptr ? "counter" : "cpu", cpu,
                                   wall.empty() ? States::kAwake : States::kDefault));
    if (counter != nullptr) measures.back().counter = *counter;
  }
  if (row.measure == "wall" || is_wall_only) {
    measures.push_back(MakeMeasure(type, row, "wall", wall));
  } else if (!wall.empty()) {
    measures.push_back(MakeMeasure(type, row, "wall", wall, States::kNotDefault));
  }
  if (is_wall_only) measures.push_back(MakeMeasure(type, row, "cpu_wall", wall, States::kAwake));
  return measures;
}

std::vector<Measure> MeasuresOfOtherType(const model::EventType& type) {
  Measure measure{kOtherRank, type.name};
  if (type.has_duration) {
    measure.weight_column = model::kDuration;
    measure.weight_unit = "nanoseconds";
  }
  const auto parked = ColumnOf(type, "parkedClass", FieldKind::kClass, FieldKind::kClass);
  if (!parked || ModernName(type.name) != "jdk.ThreadPark") return {measure};
  Measure lock = MakeMeasure(type, {"", "lock", "duration"}, "lock");
  lock.parked_class_column = measure.parked_class_column = parked;
  return {lock, measure};
}

}  // namespace

bool IsLockClass(std::string_view name) {
  constexpr std::string_view kPackage = "java.util.concurrent.";
  if (!name.starts_with(kPackage)) return false;
  name.remove_prefix(kPackage.size());
  return name.starts_with("locks.Reentrant") || name.starts_with("locks.StampedLock") ||
         name.starts_with("Semaphore$");
}

const SampleType* FindSampleType(const model::EventType& type) {
  const std::string_view name = ModernName(type.name);
  const SampleType* found = nullptr;
  for (const SampleType& row : kSampleTypes) {
    if (row.type != name) continue;
    found = &row;
    if (WeightColumn(type, row)) break;
  }
  return found;
}

std::vector<Measure> MeasuresOf(const model::EventType& type) {
  const SampleType* const row = FindSampleType(type);
  if (!type.has_stack && (row == nullptr || row->measure != "gc")) return {};
  if (row == nullptr) return MeasuresOfOtherType(type);
  if (row->quirk == Quirk::kWeighsByEngine) return MeasuresByEngine(type, *row);
  return {MakeMeasure(
      type, *row, row->measure,
      TimelineFact(type, row->measure == "wall" ? kWallIntervalFact : kCpuIntervalFact))};
}

bool Measure::Includes(const model::Constants& constants, const model::Strings& strings,
                       const model::EventTable& table, size_t row) const {
  if (parked_class_column) {
    const auto parked = static_cast<model::Id>(table.columns[*parked_class_column][row]);
    return IsLockClass(constants.classes[parked].name) == is_known;
  }
  if (!state_column) return states != States::kNotDefault;
  const std::string_view state = strings[table.columns[*state_column][row]];
  if (states == States::kAwake) return state != "STATE_SLEEPING";
  return (state == "STATE_DEFAULT") == (states == States::kDefault);
}

int64_t Measure::Weight(const model::EventTable& table, size_t row) const {
  if (!has_weight()) return Count(table, row);
  int64_t weight = weight_column ? std::max<int64_t>(table.columns[*weight_column][row], 0)
                                 : interval.At(table.start(row));
  if (!first_weights.empty())
    weight = std::min(weight, first_weights.SetAt(table.start(row)).value_or(weight));
  if (!times_column) return weight;
  const uint64_t cell = table.columns[*times_column][row];
  const double product = static_cast<double>(weight) *
                         (times_is_real ? std::bit_cast<double>(cell)
                                        : static_cast<double>(static_cast<int64_t>(cell)));
  constexpr double kHeaviest = 0x1p62;
  return product > 0 ? std::llround(std::min(product, kHeaviest)) : 0;
}

int64_t Measure::Count(const model::EventTable& table, size_t row) const {
  if (!is_sampled_time || !times_column || times_is_real) return 1;
  return std::clamp<int64_t>(static_cast<int64_t>(table.columns[*times_column][row]), 1, INT32_MAX);
}

}  // namespace tailfin::exports
