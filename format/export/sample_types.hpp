// What the events of Tailfin, the JDK, async-profiler and Datadog's profiler stand for. Every view,
// export and rule goes by this one table.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "format/model/constants.hpp"

namespace tailfin::exports {

enum class Quirk : uint8_t {
  kNone,
  // It weighs the interval that jdk.ActiveSetting gives for its type.
  kWeighsInterval,
  // Likewise, but in async-profiler's files those settings also say what was sampled, and the
  // thread's state tells a sample of CPU time from one of wall time.
  kWeighsByEngine,
  // The first of each thread weighs all that the thread allocated before the recording, too.
  kFirstWeighsPast,
  // A chunk has one list of live objects, though each event has a time of its own.
  kOneListPerChunk,
};

struct SampleType {
  std::string_view type;
  std::string_view measure;
  std::string_view weight_field;      // "duration" for the event's own.
  std::string_view times_field = {};  // How many like itself the event stands for.
  Quirk quirk = Quirk::kNone;
};

// Of the rows for one type, the first applies whose weight field the type has, or else the last.
inline constexpr auto kSampleTypes = std::to_array<SampleType>({
    {"jdk.ExecutionSample", "cpu", "cpuTime"},
    {"jdk.ExecutionSample", "cpu", "", "", Quirk::kWeighsByEngine},
    {"datadog.ExecutionSample", "cpu", "", "weight", Quirk::kWeighsInterval},
    {"jdk.CPUTimeSample", "cpu_time", "samplingPeriod"},
    {"tailfin.WallSample", "wall", "wallTime"},
    {"tailfin.RunnableSample", "runnable", "runnableTime"},
    {"profiler.WallClockSample", "wall", "", "samples", Quirk::kWeighsByEngine},
    {"datadog.MethodSample", "wall", "", "weight", Quirk::kWeighsInterval},
    {"jdk.ObjectAllocationSample", "alloc", "weight", "", Quirk::kFirstWeighsPast},
    {"datadog.ObjectSample", "alloc", "size", "weight"},
    {"jdk.ObjectAllocationInNewTLAB", "alloc_tlab", "tlabSize"},
    {"jdk.ObjectAllocationOutsideTLAB", "alloc_tlab", "allocationSize"},
    {"jdk.JavaMonitorEnter", "lock", "duration"},
    {"profiler.NativeLock", "lock", "duration"},
    {"tailfin.CounterSample", "counter", "count"},
    {"jdk.OldObjectSample", "live", "weight"},
    {"jdk.OldObjectSample", "live", "objectSize"},
    {"profiler.LiveObject", "live", "allocationSize", "", Quirk::kOneListPerChunk},
    {"datadog.HeapLiveObject", "live", "size", "weight", Quirk::kOneListPerChunk},
    // These overlap, so they are weighed with a Scale (held_time.hpp).
    {"jdk.GCPhasePause", "gc", "duration"},
    {"tailfin.GCSafepoint", "gc", "duration"},
    {"tailfin.GCStall", "gc", "duration"},
    {"jdk.SafepointBegin", "gc", "duration"},
    {"jdk.ZAllocationStall", "gc", "duration"},
    {"jdk.ShenandoahAllocationStall", "gc", "duration"},
    {"jdk.JavaExceptionThrow", "exceptions", "weight"},
    {"profiler.Malloc", "malloc", "size", "weight"},
});

// Null if the table has none.
const SampleType* FindSampleType(const model::EventType& type);

// The facts (format/model/type_facts.hpp) that SampleFacts adds to the types with a quirk. All but
// the name of the counter are a Timeline.
inline constexpr std::string_view kCpuIntervalFact = "cpuInterval";
inline constexpr std::string_view kWallIntervalFact = "wallInterval";
inline constexpr std::string_view kCounterFact = "counter";  // Sampled in the place of CPU time.
inline constexpr std::string_view kFirstWeightsFact = "firstWeights";
inline constexpr std::string_view kListedAtFact = "listedAt";

}  // namespace tailfin::exports
