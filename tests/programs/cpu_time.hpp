// Using up CPU time in a way that a sampler sees on a busy machine too.
#pragma once

#include <cstdint>
#include <ctime>

namespace programs {

inline int64_t Nanos(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// Repeats `work` until the thread has used that much more CPU time. It asks for that time rarely:
// each such call can end the thread's turn just before the tick that would have sampled it.
template <class Work>
[[gnu::always_inline]] inline void RepeatFor(int64_t nanos, const Work& work) {
  const int64_t end = Nanos(CLOCK_THREAD_CPUTIME_ID) + nanos;
  for (int64_t left = nanos; left > 0; left = end - Nanos(CLOCK_THREAD_CPUTIME_ID)) {
    for (const int64_t until = Nanos(CLOCK_MONOTONIC) + left; Nanos(CLOCK_MONOTONIC) < until;) {
      work();
    }
  }
}

[[gnu::always_inline]] inline void SpinFor(int64_t nanos) {
  RepeatFor(nanos, [] {
    for (int step = 0; step < 100'000; ++step) asm volatile("");
  });
}

}  // namespace programs
