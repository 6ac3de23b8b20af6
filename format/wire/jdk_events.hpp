// --jdk-events: the recording that Tailfin has the JVM's own recorder make, and what is left out of
// it. The agent starts it, or the command line tool where there is no agent; the daemon reads it.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace tailfin::wire {

// They hold variables, arguments or properties.
inline constexpr std::array<std::string_view, 10> kSecretJdkEvents{
    "jdk.InitialEnvironmentVariable",
    "jdk.InitialSystemProperty",
    "jdk.InitialSecurityProperty",
    "jdk.SecurityPropertyModification",
    "jdk.SystemProcess",
    "jdk.ProcessStart",
    "jdk.StringFlag",
    "jdk.StringFlagChanged",
    "jdk.JavaAgent",
    "jdk.NativeAgent"};

// The agent leaves these to JFR from JdkEventsStarted::gc_since on, since JFR's phases refer to
// them by its own ids.
inline constexpr std::array<std::string_view, 5> kGcEvents{
    "jdk.GarbageCollection", "jdk.YoungGarbageCollection", "jdk.OldGarbageCollection",
    "jdk.GCPhasePause", "jdk.GCHeapSummary"};

inline constexpr std::array<std::string_view, 3> kJdkSampleEvents{
    "jdk.ExecutionSample", "jdk.NativeMethodSample", "jdk.CPUTimeSample"};

// The argument of JFR.stop.
inline constexpr std::string_view kJfrRecordingName = "name=tailfin";

// The arguments of JFR.start, for JDK 17 and later. The daemon leaves out more, since another
// recording in the same JVM can turn on any event.
inline std::string JfrStartArguments(std::string_view configuration, bool has_agent) {
  std::string text(kJfrRecordingName);
  text.append(" maxsize=24m settings=\"").append(configuration) += '"';
  const auto turn = [&](const auto& names, std::string_view value) {
    for (const std::string_view name : names) {
      text.append(" +").append(name).append("#enabled=").append(value);
    }
  };
  turn(kSecretJdkEvents, "false");
  // The daemon corrects the weights of allocation samples with it.
  text.append(" +jdk.ThreadAllocationStatistics#enabled=true");
  if (has_agent) {
    turn(kJdkSampleEvents, "false");
    turn(kGcEvents, "true");
  }
  return text;
}

}  // namespace tailfin::wire
