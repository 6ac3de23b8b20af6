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
constexpr std::array<KnownType, 11> kKnownTypes{{
    {"jdk.ExecutionSample", 0, "cpu", true, "cpuTime", "nanoseconds"},
    {"jdk.CPUTimeSample", 1, "cpu_time", true, "samplingPeriod", "nanoseconds"},
    {"tailfin.WallSample", 2, "wall", true, "wallTime", "nanoseconds"},
    {"jdk.ObjectAllocationSample", 3, "alloc", false, "weight", "bytes"},
    {"jdk.ObjectAllocationInNewTLAB", 4, "alloc_tlab", false, "tlabSize", "bytes"},
    {"jdk.ObjectAllocationOutsideTLAB", 4, "alloc_tlab", false, "allocationSize", "bytes"},
    {"jdk.JavaMonitorEnter", 5, "lock", false, "", "nanoseconds"},
    {"tailfin.CounterSample", 6, "counter", false, "count", "count"},
    {"jdk.OldObjectSample", 7, "live", false, "weight", "bytes"},
    {"jdk.OldObjectSample", 7, "live", false, "objectSize", "bytes"},
    {"jdk.GCPhasePause", 8, "gc", false, "", "nanoseconds"},
}};

// Formats before 2.0 call the JDK's types "com.oracle.jdk.*".
std::string_view ModernName(std::string_view name) {
  constexpr std::string_view kOldPrefix = "com.oracle.";
  return name.starts_with(kOldPrefix) ? name.substr(kOldPrefix.size()) : name;
}

}  // namespace

bool IsLockClass(std::string_view name) {
  constexpr std::string_view kPackage = "java.util.concurrent.";
  if (!name.starts_with(kPackage)) return false;
  name.remove_prefix(kPackage.size());
  return name.starts_with("locks.Reentrant") || name.starts_with("locks.StampedLock") ||
         name.starts_with("Semaphore$");
}

std::optional<Measure> MeasureOf(const model::EventType& type) {
  Measure measure{kOtherRank, type.name};
  bool weighs_duration = type.has_duration;
  // Of a type's entries, the first whose field it has.
  for (const KnownType& known : kKnownTypes) {
    if (known.type != ModernName(type.name) || measure.weight_column) continue;
    measure = {known.rank, known.measure, true, known.is_sampled_time};
    weighs_duration &= known.weight_field.empty();
    const auto field = type.FindField(known.weight_field);
    if (field && type.fields[*field].kind <= model::FieldKind::kLong) {
      measure.weight_column = model::kFirstField + *field;
      measure.weight_unit = known.weight_unit;
    }
  }
  if (!type.has_stack && !(measure.is_known && measure.name == "gc")) return std::nullopt;
  if (weighs_duration) {
    measure.weight_column = model::kDuration;
    measure.weight_unit = "nanoseconds";
  }
  return measure;
}

std::vector<Measure> MeasuresOf(const model::EventType& type) {
  std::optional<Measure> measure = MeasureOf(type);
  if (!measure) return {};
  const auto field =
      ModernName(type.name) == "jdk.ThreadPark" ? type.FindField("parkedClass") : std::nullopt;
  if (!field || type.fields[*field].kind != model::FieldKind::kClass) return {*measure};
  Measure lock = *MeasureOf({"jdk.JavaMonitorEnter", "", true, true});
  lock.parked_class_column = measure->parked_class_column = model::kFirstField + *field;
  return {lock, *measure};
}

}  // namespace tailfin::exports
