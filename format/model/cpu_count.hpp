// The kernel's count of a process's CPU time, to which the weights of its samples add up.
#pragma once

#include <array>
#include <string_view>

#include "format/model/constants.hpp"

namespace tailfin::model {

// Each is the only frame of a sample that stands for CPU time without a stack.
inline constexpr std::string_view kNotSampledFrame = "[not sampled]";
inline constexpr std::string_view kKernelFrame = "[kernel]";

// What took the samples. It tells a reader why some time has none.
enum class CpuSampler : uint8_t {
  kProcessorClock,
  kThreadClock,
  kTimers,
  kDenied,  // Perf events are denied, and no agent samples.
  kAbsent,  // No daemon ran, or it had yet to hear of the process.
  kMissed,  // The process ended before `run` had noticed it.
};
inline constexpr std::array<std::string_view, 6> kCpuSamplerNames{
    "processor clock", "thread clock", "timers", "denied", "absent", "missed"};

// The times are those since the process's last such event.
inline const EventType& CpuCountType() {
  static const EventType type{
      .name = "tailfin.CpuCount",
      .label = "CPU Time Counted by the Kernel",
      .fields = {{"cpuTime", FieldKind::kLong, Unit::kNanoseconds, false, "CPU Time"},
                 {"notSampled", FieldKind::kLong, Unit::kNanoseconds, false, "Not Sampled"},
                 {"excluded", FieldKind::kLong, Unit::kNanoseconds, false, "Left Out by Settings"},
                 {"sampler", FieldKind::kString, Unit::kNone, false, "Sampler"}}};
  return type;
}

// The agent declares the same type.
inline const EventType& CpuSampleType() {
  static const EventType type{"jdk.ExecutionSample",
                              "Method Profiling Sample",
                              false,
                              true,
                              "sampledThread",
                              {{"state", FieldKind::kString},
                               {"cpuTime", FieldKind::kLong, Unit::kNanoseconds},
                               {"mode", FieldKind::kString}}};
  return type;
}

}  // namespace tailfin::model
