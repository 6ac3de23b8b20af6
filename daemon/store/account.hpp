// What the streams of one user have in common.
#pragma once

#include <atomic>
#include <cstdint>

namespace tailfin::daemon {

// The counters guard no data, so every access may be relaxed.
struct Account {
  // Since the daemon started. Repository::Append adds, and the health report reads.
  std::atomic<uint64_t> events{0};
  std::atomic<uint64_t> dropped{0};
  std::atomic<uint64_t> written_bytes{0};
  std::atomic<uint64_t> refused{0};  // Processes and connections; the control thread adds.

  // Definitions cannot be evicted, so they have a limit of their own. Each stream's Definitions
  // adds what it holds, and takes no more past the limit, which the repository sets.
  std::atomic<int64_t> definition_bytes{0};
  std::atomic<int64_t> definition_limit{INT64_MAX};
};

}  // namespace tailfin::daemon
