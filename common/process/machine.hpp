// What the kernel counts of the host, and of a process's control groups: whether it could have had
// the processor, the memory and the disk that it wanted.
#pragma once

#include <array>

#include "common/process/cgroup.hpp"

namespace tailfin {

// The nanoseconds so far in which some task was stalled for CPU, memory and I/O; -1 where the
// kernel does not count.
using Stalls = std::array<int64_t, 3>;

struct HostCounts {
  static HostCounts Read();

  // In ticks, of all processors together.
  uint64_t all = 0, idle = 0, io_wait = 0, stolen = 0;
  uint64_t processors = 0;
  double load_average = 0;
  uint64_t available_memory = 0, total_memory = 0;
  Stalls stalls = {-1, -1, -1};
};

struct CgroupCounts {
  // A limit may be on any group above the process's own. The tightest counts.
  double cpu_limit = 0;  // In cores; 0 if there is none.
  uint64_t periods = 0, throttled_periods = 0;
  uint64_t throttled_time = 0;  // In nanoseconds, summed over the processors.
  uint64_t memory = 0, memory_limit = 0;
  Stalls stalls = {-1, -1, -1};

  bool has_limit() const { return cpu_limit != 0 || memory_limit != 0; }
};

class Cgroups {
 public:
  // Takes the texts of /proc/PID/cgroup and /proc/self/mountinfo.
  Cgroups(std::string_view cgroups, std::string_view mounts);

  CgroupCounts Read() const;

 private:
  std::optional<CgroupPlace> cpu_, version_2_;
  std::optional<MemoryCgroup> memory_;
};

}  // namespace tailfin
