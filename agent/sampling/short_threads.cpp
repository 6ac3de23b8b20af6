#include "agent/sampling/short_threads.hpp"

#include <algorithm>
#include <atomic>

#include "format/wire/clock.hpp"

namespace tailfin::agent {
namespace {

// These bounds keep a correction from moving much CPU time to a later moment or to one stack.
constexpr int64_t kLargestBalance = 1'000'000'000;
constexpr int64_t kMostIntervalsInCorrection = 10;

// None has a partner: a thread that straddles a reset is wrong by at most its own short life.
constinit std::atomic<int64_t> timer_interval{0}, timer_resolution{0};
constinit std::atomic<uint32_t> generation{1};
constinit std::atomic<int64_t> balance{0};  // Used, and not sampled.

// Atomic only against the thread's own signal handler.
struct Account {
  std::atomic<uint32_t> generation;
  std::atomic<int64_t> sampled;  // Less what it took from the balance.
};
constinit thread_local Account own{};

bool TakesPart() { return own.generation == generation && timer_interval != 0; }

}  // namespace

void ResetShortThreads(int64_t interval, int64_t resolution) {
  ++generation;
  timer_interval = interval;
  timer_resolution = resolution;
  balance = 0;
}

void NoteThreadStart() { own.generation = generation.load(); }

void NoteThreadEnd() {
  if (!TakesPart()) return;
  own.generation = 0;
  const int64_t used = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  if (used < 2 * timer_resolution && balance < kLargestBalance) balance += used - own.sampled;
}

int64_t TakeCorrection() {
  if (!TakesPart()) return 0;
  const int64_t correction =
      std::clamp(balance.load(), -timer_resolution, kMostIntervalsInCorrection * timer_interval);
  balance -= correction;
  own.sampled -= correction;
  return correction;
}

void NoteSampledTime(int64_t nanoseconds) { own.sampled += nanoseconds; }

}  // namespace tailfin::agent
