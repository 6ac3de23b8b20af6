#include "agent/platform/own_descriptors.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

// The host's record locks belong to its own table, so closing our copies releases none.
bool LeaveHostsDescriptors(bool (*may_unshare)()) {
  if (SystemCall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) == 0) return true;
  errno = static_cast<int>(may_unshare() ? -SystemCall(SYS_unshare, CLONE_FILES) : EPERM);
  if (errno != 0) return false;
  close(STDIN_FILENO);  // The host may have used up its descriptors.
  const int folder = open("/proc/thread-self/fd", O_RDONLY | O_DIRECTORY);
  if (folder < 0) return false;
  alignas(dirent64) char entries[2048];
  for (ssize_t size = 0; (size = getdents64(folder, entries, sizeof entries)) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[at]);
      const long descriptor = strtol(entry.d_name, nullptr, 10);
      if (descriptor != folder) SystemCall(SYS_close, descriptor);
      at += entry.d_reclen;
    }
  }
  close(folder);
  return true;
}

}  // namespace tailfin::agent
