// Recognises a wait for one of glibc's pthread mutexes, which notes its owner.
#pragma once

#include <optional>

#include "common/process/blocked_call.hpp"

namespace tailfin::threads {

struct MutexWait {
  uint64_t mutex;
  pid_t owner;  // By its id in the process's own pid namespace.
  bool has_time_limit;
};

std::optional<MutexWait> FindMutexWait(pid_t pid, const BlockedCall& call);

}  // namespace tailfin::threads
