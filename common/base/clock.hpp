// The seam over time. A core takes a Clock, so that its tests can set the time instead of waiting.
#pragma once

#include <cstdint>
#include <ctime>

namespace tailfin {

class Clock {
 public:
  // The system's clocks.
  static const Clock& Real();

  virtual ~Clock() = default;
  // Nanoseconds since 1970, for the times of events. An administrator can make it jump.
  virtual int64_t Now() const { return Read(CLOCK_REALTIME); }
  // Nanoseconds on a clock that never jumps, for deadlines and intervals.
  virtual int64_t SteadyNow() const { return Read(CLOCK_MONOTONIC); }

 private:
  static int64_t Read(clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }
};

inline const Clock& Clock::Real() {
  // Never destroyed, since threads may still read it as the program exits.
  static const auto* const clock = new Clock;
  return *clock;
}

}  // namespace tailfin
