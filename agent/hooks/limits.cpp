// The agent steps back before the host tightens a limit that it counts against.
#include <unistd.h>

#include "agent/hooks/calls.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/readable.hpp"

namespace tailfin::agent {
namespace {

// On 64-bit Linux the two forms of each differ only in name.
using SetLimit = int(int, const rlimit*);
using ExchangeLimit = int(pid_t, int, const rlimit*, rlimit*);
constinit NextFunction<SetLimit> next_setrlimit{"setrlimit"}, next_setrlimit64{"setrlimit64"};
constinit NextFunction<ExchangeLimit> next_prlimit{"prlimit"}, next_prlimit64{"prlimit64"};

}  // namespace

void BeforeNewLimit(pid_t process, int resource, const rlimit* limit) {
  if (CurrentLevel() == wire::Level::kOutside || limit == nullptr ||
      !IsReadable(reinterpret_cast<uint64_t>(limit)) || (process != 0 && process != getpid())) {
    return;
  }
  const Allowance allowance = AllowanceUnder(resource, limit->rlim_cur);
  const bool has_timers = CurrentLevel() >= wire::Level::kSampling;
  if (allowance.level < CurrentLevel() || (has_timers && allowance.hazard != wire::Hazard::kNone)) {
    StepBack(allowance);
  }
}

extern "C" int tailfin_setrlimit(int resource, const rlimit* limit) {
  BeforeNewLimit(0, resource, limit);
  return next_setrlimit(resource, limit);
}
TAILFIN_HOOK(setrlimit, kAlways);

extern "C" int tailfin_setrlimit64(int resource, const rlimit* limit) {
  BeforeNewLimit(0, resource, limit);
  return next_setrlimit64(resource, limit);
}
TAILFIN_HOOK(setrlimit64, kAlways);

extern "C" int tailfin_prlimit(pid_t process, int resource, const rlimit* limit, rlimit* previous) {
  BeforeNewLimit(process, resource, limit);
  return next_prlimit(process, resource, limit, previous);
}
TAILFIN_HOOK(prlimit, kAlways);

extern "C" int tailfin_prlimit64(pid_t process, int resource, const rlimit* limit,
                                 rlimit* previous) {
  BeforeNewLimit(process, resource, limit);
  return next_prlimit64(process, resource, limit, previous);
}
TAILFIN_HOOK(prlimit64, kAlways);

}  // namespace tailfin::agent
