#include "format/export/measure.hpp"

#include <array>

namespace tailfin::exports {
namespace {

struct KnownType {
  std::string_view type;
  int rank;
  const char* measure;
  bool is_sampled_time;
  std::string_view weight_field;  // Empty for the event's duration.
  const char* weight_unit;
};

constexpr int kOtherRank = 100;
constexpr std::array<KnownType, 9> kKnownTypes{{
    {"jdk.ExecutionSample", 0, "cpu", true, "cpuTime", "nanoseconds"},
    {"jdk.CPUTimeSample", 1, "cpu_time", true, "samplingPeriod", "nanoseconds"},
    {"tailfin.WallSample", 2, "wall", true, "wallTime", "nanoseconds"},
    {"jdk.ObjectAllocationSample", 3, "alloc", false, "weight", "bytes"},
    {"jdk.ObjectAllocationInNewTLAB", 4, "alloc_tlab", false, "tlabSize", "bytes"},
    {"jdk.ObjectAllocationOutsideTLAB", 4, "alloc_tlab", false, "allocationSize", "bytes"},
    {"jdk.JavaMonitorEnter", 5, "lock", false, "", "nanoseconds"},
    {"tailfin.CounterSample", 6, "counter", false, "count", "count"},
    {"jdk.OldObjectSample", 7, "live", false, "objectSize", "bytes"},
}};

// Formats before 2.0 call the JDK's types "com.oracle.jdk.*".
std::string_view ModernName(std::string_view name) {
  constexpr std::string_view kOldPrefix = "com.oracle.";
  return name.starts_with(kOldPrefix) ? name.substr(kOldPrefix.size()) : name;
}

}  // namespace

std::optional<Measure> MeasureOf(const model::EventType& type) {
  if (!type.has_stack) return std::nullopt;
  Measure measure{kOtherRank, type.name};
  for (const KnownType& known : kKnownTypes) {
    if (known.type != ModernName(type.name)) continue;
    measure = {known.rank, known.measure, true, known.is_sampled_time};
    const auto field = type.FindField(known.weight_field);
    if (field && type.fields[*field].kind <= model::FieldKind::kLong) {
      measure.weight_column = model::kFirstField + *field;
      measure.weight_unit = known.weight_unit;
    }
    if (!known.weight_field.empty()) return measure;
  }
  if (type.has_duration) {
    measure.weight_column = model::kDuration;
    measure.weight_unit = "nanoseconds";
  }
  return measure;
}

}  // namespace tailfin::exports
