// Where a thread that does not run has left its own code, as /proc tells without waking it.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>

namespace tailfin {

struct BlockedCall {
  int64_t number = -1;  // Of the system call; -1 for a fault, or for a stop between calls.
  std::array<uint64_t, 6> arguments = {};
  uint64_t sp = 0;
  uint64_t pc = 0;
  bool operator==(const BlockedCall&) const = default;
};

// Nothing if the thread is running or gone, or may not be traced.
std::optional<BlockedCall> ReadBlockedCall(pid_t pid, pid_t thread);
// Whether the kernel refuses this process those, and the other's memory.
bool IsTracingDenied(pid_t pid);

}  // namespace tailfin
