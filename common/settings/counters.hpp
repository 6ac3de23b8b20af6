// The counters that --counter can sample on, under the names that `perf` gives them.
#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tailfin::settings {

struct Counter {
  std::string_view name;
  uint32_t type;
  uint64_t config;
  int64_t default_period;  // Prime, so that it keeps step with no loop.
};

inline constexpr std::array<Counter, 9> kCounters{{
    {"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, 101},
    {"minor-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MIN, 101},
    {"major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ, 1},
    {"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, 10'000'019},
    {"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, 10'000'019},
    {"branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 2'000'003},
    {"branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES, 100'003},
    {"cache-references", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_REFERENCES, 1'000'003},
    {"cache-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, 100'003},
}};

}  // namespace tailfin::settings
