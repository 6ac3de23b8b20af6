// The clock of timestamps in shared memory. Agent and daemon read the same one.
#pragma once

#include <cstdint>
#include <ctime>
#include <string_view>

#include "format/wire/layout.hpp"

namespace tailfin::wire {

using Ticks = uint64_t;

// The kernel picks this clock source only where it is constant and in step on all processors.
#ifdef __x86_64__
inline constexpr std::string_view kCycleCounterSource = "tsc";
#else
inline constexpr std::string_view kCycleCounterSource = "arch_sys_counter";
#endif

inline int64_t ReadNanos(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// For deadlines and intervals: it never jumps.
inline int64_t SteadyNow() { return ReadNanos(CLOCK_MONOTONIC); }

inline timespec ToTimespec(int64_t nanoseconds) {
  return {nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
}

[[gnu::always_inline]] inline Ticks ReadTicks(ClockKind kind) {
  if (kind == ClockKind::kCycleCounter) [[likely]] {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    Ticks ticks = 0;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(ticks));  // Or it could be read far too early.
    return ticks;
#endif
  }
  return SteadyNow();
}

struct ClockReading {
  Ticks ticks;
  int64_t time;
};

// The tightest of a few tries, since an interrupt can fall between the two clocks.
inline ClockReading ReadBoth(ClockKind kind, clockid_t clock) {
  ClockReading best{};
  Ticks best_spread = UINT64_MAX;
  for (int tries = 0; tries < 5; ++tries) {
    const Ticks before = ReadTicks(kind);
    const int64_t time = ReadNanos(clock);
    const Ticks spread = ReadTicks(kind) - before;
    if (spread < best_spread) best = {before + spread / 2, time};
    best_spread = std::min(best_spread, spread);
  }
  return best;
}

}  // namespace tailfin::wire
