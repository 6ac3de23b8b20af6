// What the hooks do around a call, for those that a host may also make through `syscall`.
#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "agent/levels/level.hpp"

namespace tailfin::agent {

// Call it before a resource limit is set. A `process` of 0 means this one.
void BeforeNewLimit(pid_t process, int resource, const rlimit* limit);

// Whether the link thread is all that keeps the process from having one thread.
bool IsSingleThreadedExceptLink();

// Makes a call that changes only its own thread, such as capset. glibc repeats setgid and its like
// on every thread and aborts if they disagree, and a sandbox should hold for all. So the link
// thread ends before the call, and a new one inherits the change.
template <class Call>
auto CallForWholeProcess(const Call& call) {
  if (!IsSingleThreadedExceptLink()) return call();
  const LinkThreadPaused paused;
  return call();
}

// Makes a call that may refuse a process with several threads, and then repeats it without the link
// thread.
template <class Call>
auto CallAloneIfRefused(const Call& call) {
  const auto result = call();
  if (result == 0 || (errno != EINVAL && errno != EUSERS) || !IsSingleThreadedExceptLink())
    return result;
  const LinkThreadPaused paused;
  return call();
}

}  // namespace tailfin::agent
