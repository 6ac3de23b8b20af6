// Some calls want a process of one thread. Where the library is preloaded or linked, the link
// thread makes way for them.
#include <sched.h>
#include <sys/stat.h>
#include <tailfin/tailfin.h>

#include "agent/core/agent.hpp"
#include "agent/core/next_function.hpp"
#include "agent/core/signal_mask.hpp"

namespace tailfin::agent {
namespace {

// The folder has a link for each thread, beside its own two.
bool HasOneOtherThread() {
  const ErrnoKept errno_kept;
  struct stat folder {};
  return IsStarted() && stat("/proc/self/task", &folder) == 0 && folder.st_nlink == 4;
}

template <class Call>
int CallAloneIfRefused(const Call& call) {
  const int result = call();
  if (result == 0 || (errno != EINVAL && errno != EUSERS) || !HasOneOtherThread()) return result;
  const LinkThreadAway away;
  return call();
}

constinit NextFunction<int(int)> next_unshare{"unshare"};
constinit NextFunction<int(int, int)> next_setns{"setns"};
constinit NextFunction<int(void*, const void*)> next_capset{"capset"};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" TAILFIN_API int unshare(int flags) noexcept {
  return CallAloneIfRefused([=] { return next_unshare.get()(flags); });
}

extern "C" TAILFIN_API int setns(int descriptor, int kind) noexcept {
  return CallAloneIfRefused([=] { return next_setns.get()(descriptor, kind); });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Capabilities are each thread's own. glibc repeats setgid and its like on every thread, and aborts
// if they disagree, so the link thread begins anew with those of its host.
extern "C" TAILFIN_API int capset(void* header, const void* data) noexcept {
  if (!HasOneOtherThread()) return next_capset.get()(header, data);
  const LinkThreadAway away;
  return next_capset.get()(header, data);
}

}  // namespace tailfin::agent
