// What the hooks do around a call, for those that a host may also make through `syscall`.
#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "agent/core/agent.hpp"
#include "agent/core/level.hpp"

namespace tailfin::agent {

// Before the call. A `process` of 0 is this one.
void BeforeNewLimit(pid_t process, int resource, const rlimit* limit);

// Whether the link thread is all that keeps the process from having one thread.
bool IsAloneButForLink();

// For a call that changes only its own thread. glibc repeats setgid and its like on every thread
// and aborts if they disagree, and a sandbox should hold for all. So the link thread begins anew
// as a copy of its host.
template <class Call>
auto CallForWholeProcess(const Call& call) {
  if (!IsAloneButForLink()) return call();
  const LinkThreadAway away;
  return call();
}

// For a call that may refuse a process with several threads.
template <class Call>
auto CallAloneIfRefused(const Call& call) {
  const auto result = call();
  if (result == 0 || (errno != EINVAL && errno != EUSERS) || !IsAloneButForLink()) return result;
  const LinkThreadAway away;
  return call();
}

}  // namespace tailfin::agent
