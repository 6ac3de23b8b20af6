// mlockall locks the host's memory and leaves out the agent's, which would count against the limit
// and become resident.
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>
#include <vector>

#include "agent/levels/level.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/own_memory.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

constinit NextFunction<int(int)> next_mlockall{"mlockall"};

struct Range {
  uintptr_t begin;
  size_t size;
  bool is_own;
};

// Every mapping, cut where the owner changes.
std::vector<Range> ListRanges() {
  const ErrnoKept errno_kept;
  const std::string maps = ReadProcFile("/proc/thread-self/maps");
  std::vector<Range> ranges;
  for (size_t line = 0; line < maps.size();
       line = std::min(maps.find('\n', line), maps.size()) + 1) {
    char* dash = nullptr;
    uintptr_t begin = strtoull(&maps[line], &dash, 16);
    const uintptr_t end = strtoull(dash + 1, nullptr, 16);
    // The vsyscall page lies among the kernel's addresses.
    while (begin < end && static_cast<intptr_t>(begin) >= 0) {
      const size_t own = OwnBytesFrom(begin);
      const size_t size = std::min(own != 0 ? begin + own : NextOwnMemory(begin), end) - begin;
      ranges.push_back({begin, size, own != 0});
      begin += size;
    }
  }
  return ranges;
}

bool FitsLimit(const std::vector<Range>& ranges) {
  const ErrnoKept errno_kept;
  size_t size = 0;
  for (const Range& range : ranges) size += range.is_own ? 0 : range.size;
  rlimit limit{};
  return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace

extern "C" int tailfin_mlockall(int flags) {
  const bool is_valid = (flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT)) == 0;
  if (!is_valid || (flags & MCL_CURRENT) == 0 || IsSandboxed() || IsUnderChecker()) {
    return next_mlockall(flags);
  }
  const std::vector<Range> ranges = ListRanges();
  if (ranges.empty()) return next_mlockall(flags);
  // This touches no page, and the kernel says whether the process may lock that much.
  const int earlier_errno = errno;
  if (next_mlockall(MCL_CURRENT | MCL_ONFAULT) != 0 && (errno != ENOMEM || !FitsLimit(ranges))) {
    return -1;
  }
  // Like the kernel, it goes on past a range that cannot be made resident.
  for (const auto& [begin, size, is_own] : ranges) {
    const bool is_on_fault = (flags & MCL_ONFAULT) != 0;
    void* const start = reinterpret_cast<void*>(begin);
    is_own ? munlock(start, size) : mlock2(start, size, is_on_fault ? MLOCK_ONFAULT : 0);
  }
  errno = earlier_errno;
  return (flags & MCL_FUTURE) != 0 ? next_mlockall(flags & ~MCL_CURRENT) : 0;
}
TAILFIN_HOOK(mlockall, kAlways);

}  // namespace tailfin::agent
