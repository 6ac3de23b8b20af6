#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <limits>
#include <string>

namespace tailfin::model {

// A duration in nanoseconds, or a time in nanoseconds since 1970.
using Nanos = int64_t;

inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;

inline Nanos Now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

// "2026-01-02T03:04:05.123456789Z"
std::string FormatUtc(Nanos time);
// "2026-01-02T04:04:05.123+01:00", with `digits` of the second's fraction, 0 to 9.
std::string FormatLocal(Nanos time, int digits = 3);
// "12.3 ms"
std::string FormatDuration(Nanos duration);

// Both ends belong to the range. The default range holds all time.
struct TimeRange {
  Nanos from = std::numeric_limits<Nanos>::min();
  Nanos to = std::numeric_limits<Nanos>::max();

  static constexpr TimeRange Empty() {
    return {std::numeric_limits<Nanos>::max(), std::numeric_limits<Nanos>::min()};
  }

  bool empty() const { return from > to; }
  bool Overlaps(const TimeRange& other) const {
    return std::max(from, other.from) <= std::min(to, other.to);
  }
  bool Contains(const TimeRange& other) const { return from <= other.from && other.to <= to; }
  void Extend(const TimeRange& other) {
    from = std::min(from, other.from);
    to = std::max(to, other.to);
  }
  bool operator==(const TimeRange&) const = default;
};

}  // namespace tailfin::model
