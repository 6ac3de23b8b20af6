// Some calls want a process of one thread. The link thread makes way for them.
#include "agent/hooks/calls.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::agent {
namespace {

constinit NextFunction<int(int)> next_unshare{"unshare"};
constinit NextFunction<int(int, int)> next_setns{"setns"};
constinit NextFunction<int(void*, const void*)> next_capset{"capset"};

}  // namespace

bool IsSingleThreadedExceptLink() {
  const ErrnoKept errno_kept;
  return CurrentLevel() == wire::Level::kFull && !IsOwnThread() && CountThreads() == 2;
}

extern "C" int tailfin_unshare(int flags) {
  return CallAloneIfRefused([=] { return next_unshare(flags); });
}
TAILFIN_HOOK(unshare, kAlways);

extern "C" int tailfin_setns(int descriptor, int kind) {
  return CallAloneIfRefused([=] { return next_setns(descriptor, kind); });
}
TAILFIN_HOOK(setns, kAlways);

extern "C" int tailfin_capset(void* header, const void* data) {
  return CallForWholeProcess([=] { return next_capset(header, data); });
}
TAILFIN_HOOK(capset, kAlways);

}  // namespace tailfin::agent
