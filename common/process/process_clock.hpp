// A process's CPU time. Reading it costs a small fraction of what any file in /proc does.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <ctime>
#include <optional>
#include <utility>

namespace tailfin {

// In nanoseconds; nothing once the process has been reaped.
inline std::optional<int64_t> ReadCpuTime(pid_t pid) {
  // The kernel's id for that clock. clock_getcpuclockid would spend a system call on checking it.
  const auto clock = static_cast<clockid_t>(~static_cast<unsigned>(pid) << 3 | 2);
  timespec time{};
  if (clock_gettime(clock, &time) != 0) return {};
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// A process that has not run cannot have changed itself, so most looks at an idle one can be saved.
class RunDetector {
 public:
  explicit RunDetector(pid_t pid) : pid_(pid) {}

  // Whether it has run since the last call. True at first, and if that cannot be told.
  bool HasRun() {
    const std::optional<int64_t> now = ReadCpuTime(pid_);
    return std::exchange(cpu_time_, now) != now || !now;
  }

 private:
  pid_t pid_;
  std::optional<int64_t> cpu_time_;
};

}  // namespace tailfin
