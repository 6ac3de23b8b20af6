// Reads this process's memory through /proc, so that no read can fault. It is for what belongs to
// other threads, which may free it at any moment. Safe in a signal handler.
#pragma once

#include <fcntl.h>

#include <sys/syscall.h>
#include <algorithm>
#include <span>
#include <string_view>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

class MemoryFile {
 public:
  MemoryFile()
      : file_(SystemCall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDONLY | O_CLOEXEC)) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { SystemCall(SYS_close, file_); }

  // Gives as much as can be read.
  std::string_view Copy(uint64_t address, std::span<char> room) const {
    const long size = SystemCall(SYS_pread64, file_, room.data(), room.size(), address);
    return {room.data(), static_cast<size_t>(std::max(size, 0L))};
  }

 private:
  long file_;
};

}  // namespace tailfin::agent
