// Turns the timestamps of shared memory into wall time.
#pragma once

#include <algorithm>

#include "format/model/time.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {

class TickConverter {
 public:
  // Call it early: the longer ago, the better the cycle counter's rate is known.
  static void BeginCalibration();

  explicit TickConverter(wire::ClockKind kind) : kind_(kind) {}

  // Before converting, and after the ticks to be converted were taken. The line from ticks to time
  // moves only when it is off by a microsecond, so that the order of events survives.
  void Update();

  // A time that cannot be true becomes the nearest one that can.
  model::Nanos ToTime(wire::Ticks untrusted) const {
    const auto since =
        std::clamp(static_cast<int64_t>(untrusted - anchor_ticks_), -kOldest, newest_);
    return anchor_time_ + static_cast<int64_t>(static_cast<double>(since) * nanos_per_tick_);
  }

 private:
  static constexpr int64_t kOldest = int64_t{1} << 56;

  wire::ClockKind kind_;
  wire::Ticks anchor_ticks_ = 0;
  model::Nanos anchor_time_ = 0;
  double nanos_per_tick_ = 1;
  int64_t newest_ = 0;
};

}  // namespace tailfin::daemon
