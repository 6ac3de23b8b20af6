// Takes apart the lines that HotSpot logs under the tags gc, gc+phases, gc+jni and safepoint.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tailfin::jvm {

// Such as "GC(7) Pause Young (Normal) (G1 Evacuation Pause) 12M->4M(80M) 1.234ms".
struct GcLogLine {
  explicit GcLogLine(std::string_view line);

  std::optional<uint32_t> id;
  std::string_view title;  // What lies between the id and the numbers.
  std::optional<int64_t> used_before, used_after, committed;  // In bytes.
  std::optional<int64_t> duration;                            // In nanoseconds.
};

// In nanoseconds.
struct SafepointTimes {
  int64_t reaching = 0;
  int64_t total = 0;
};

// Nothing unless the line is the one that ends a safepoint.
std::optional<SafepointTimes> ParseSafepointLine(std::string_view line);

// The number behind the first `label`, times `unit`. Nothing if the text lacks the label.
std::optional<int64_t> NumberAfter(std::string_view text, std::string_view label, int64_t unit = 1);

// The text in the first brackets, which may hold brackets of its own, as in "(System.gc())".
std::string_view FirstBracketed(std::string_view text);

}  // namespace tailfin::jvm
