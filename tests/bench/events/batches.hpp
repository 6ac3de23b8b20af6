// Times an operation in the same way in every writer. A writer reads "NAME BATCHES" lines, and
// answers each with the nanoseconds per event of every batch.
#pragma once

#include <cstdint>
#include <cstdio>
#include <ctime>
#include <string_view>
#include <vector>

namespace tailfin::bench {

// Short enough to show a block change or a page fault, long enough to hide the clock.
inline constexpr int64_t kBatchSize = 1000;
// Ten million events a second: a consumer must keep up, since a dropped event is cheap.
inline constexpr int64_t kNanosPerBatch = 100'000;

inline constexpr std::string_view kNames[] = {"GET /api", "PUT /api", "db.query", "cache.rd"};
inline int64_t Payload(uint64_t index) {
  return static_cast<int64_t>(index * 0x9E3779B97F4A7C15 >> 44);
}

inline int64_t SteadyNanos() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

template <class Operation>
[[gnu::noinline]] void TimeBatches(int64_t batches, const Operation& operation) {
  std::vector<double> costs(batches);
  int64_t due = SteadyNanos();
  for (int64_t batch = 0; batch < batches; ++batch, due += kNanosPerBatch) {
    while (SteadyNanos() < due) {
    }
    const int64_t start = SteadyNanos();
    for (int64_t index = batch * kBatchSize; index < (batch + 1) * kBatchSize; ++index)
      operation(index);
    costs[batch] = static_cast<double>(SteadyNanos() - start) / kBatchSize;
  }
  for (const double cost : costs) printf("%.3f ", cost);
  puts("");
  fflush(stdout);
}

}  // namespace tailfin::bench
