#include "common/process/wait_status.hpp"

#include <sys/ioctl.h>

#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

// struct pidfd_info of Linux 6.15, which keeps a process's status after it has been reaped.
struct PidfdInfo {
  static constexpr uint64_t kExit = 1 << 3;
  uint64_t mask = kExit;
  uint64_t cgroup = 0;
  uint32_t ids[11] = {};
  int32_t exit_code = 0;
};
static_assert(sizeof(PidfdInfo) == 64);

}  // namespace

std::optional<int> FindWaitStatus(pid_t pid, const Descriptor& pidfd) {
  constexpr size_t kExitCode = 52;  // In proc(5).
  // A zombie's status is in /proc, and the pidfd vouches that the pid has not been reused since.
  const auto stat = ProcessStat::Read(pid);
  if (stat && stat->state() == 'Z' && HasItsId(pidfd)) {
    return static_cast<int>(stat->Field(kExitCode));
  }
  PidfdInfo info;
  if (ioctl(pidfd.get(), _IOWR(0xFF, 11, PidfdInfo), &info) != 0 ||
      (info.mask & PidfdInfo::kExit) == 0) {
    return std::nullopt;
  }
  return info.exit_code;
}

}  // namespace tailfin
