// The clock of timestamps in shared memory. Agent and daemon read the same one.
#pragma once

#include <cstdint>
#include <ctime>

#include "format/wire/layout.hpp"

namespace tailfin::wire {

using Ticks = uint64_t;

inline int64_t ReadNanos(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

inline timespec ToTimespec(int64_t nanoseconds) {
  return {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

[[gnu::always_inline]] inline Ticks ReadTicks([[maybe_unused]] ClockKind kind) {
#ifdef __x86_64__
  if (kind == ClockKind::kCycleCounter) [[likely]] {
    return __builtin_ia32_rdtsc();
  }
#endif
  return ReadNanos(CLOCK_MONOTONIC);
}

}  // namespace tailfin::wire
