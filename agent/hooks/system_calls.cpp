// `prctl` and `syscall`, through which a host sets up a sandbox or does what libc would not let it.
#include <linux/seccomp.h>
#include <sys/prctl.h>

#include <array>

#include "agent/hooks/calls.hpp"
#include "agent/levels/thread_life.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/readable.hpp"
#include "agent/platform/reserved_signal.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/sampling/sampler.hpp"
#include "common/process/sandbox/seccomp.hpp"

namespace tailfin::agent {
namespace {

using Arguments = std::array<long, 6>;

constinit NextFunction<int(int, ...)> next_prctl{"prctl"};
constinit NextFunction<long(long, ...)> next_syscall{"syscall"};

void StepBackForSandbox() {
  StepBack(
      {wire::Level::kOutside, wire::Hazard::kSandbox, true, "the process has set up a sandbox"});
}

// Libraries find out what the kernel can do by calls that must fail, as with a null program.
std::span<const sock_filter> FilterAt(long address) {
  if (address == 0 || !IsReadable(address)) return {};
  const auto& program = *reinterpret_cast<const sock_fprog*>(address);
  const auto first = reinterpret_cast<uint64_t>(program.filter);
  if (program.len == 0 || program.len > BPF_MAXINSNS || first == 0 || !IsReadable(first) ||
      !IsReadable(first + (program.len - 1) * sizeof(sock_filter))) {
    return {};
  }
  return {program.filter, program.len};
}

template <class Call>
long AddFilter(long program, const Call& call) {
  const std::span<const sock_filter> filter = FilterAt(program);
  if (filter.empty()) return call();
  if (sandbox::FindHarmedCall(filter)) {
    StepBackForSandbox();
    return call();
  }
  if (sandbox::MayPunish(filter, SYS_perf_event_open)) StopOpeningPerfEvents();
  return CallForWholeProcess([&] {
    const long result = call();
    if (result >= 0) NoteHarmlessFilter();
    return result;
  });
}

template <class Call>
long AroundPrctl(const Arguments& words, const Call& call) {
  const auto option = static_cast<int>(words[0]);
  const auto mode = static_cast<int>(words[1]);
  if (option == PR_SET_SECCOMP && mode == SECCOMP_MODE_FILTER) return AddFilter(words[2], call);
  if ((option == PR_SET_SECCOMP && mode == SECCOMP_MODE_STRICT) ||
      (option == PR_SET_TSC && mode == PR_TSC_SIGSEGV) ||
      (option == PR_SET_SYSCALL_USER_DISPATCH && mode != PR_SYS_DISPATCH_OFF)) {
    StepBackForSandbox();
  }
  return call();
}

bool SetsUpSandbox(int option) {
  return option == PR_SET_SECCOMP || option == PR_SET_TSC || option == PR_SET_SYSCALL_USER_DISPATCH;
}

// Only a raw call can block the sample signal, wait for it or take it over.
bool TouchesSampleSignal(long number, const Arguments& words) {
  const auto has_ours = [](long set) {
    return set != 0 && IsReadable(set) &&
           (*reinterpret_cast<const uint64_t*>(set) & kLibcSignals) != 0;
  };
  if (HeldSignal() == 0) return false;
  const auto first = static_cast<int>(words[0]);
  if (number == SYS_rt_sigaction) return first == kCancelSignal || first == kSetIdSignal;
  if (number == SYS_rt_sigprocmask)
    return (first == SIG_BLOCK || first == SIG_SETMASK) && has_ours(words[1]);
  return has_ours(number == SYS_rt_sigtimedwait ? words[0] : words[1]);
}

[[gnu::noinline]] long CallWatched(long number, long a, long b, long c, long d, long e, long f) {
  const Arguments words{a, b, c, d, e, f};
  const auto call = [&] { return next_syscall(number, a, b, c, d, e, f); };
  switch (number) {
    case SYS_prctl:
      return AroundPrctl(words, call);
    case SYS_seccomp:
      if (static_cast<int>(a) == SECCOMP_SET_MODE_FILTER) return AddFilter(c, call);
      if (static_cast<int>(a) == SECCOMP_SET_MODE_STRICT && static_cast<int>(b) == 0)
        StepBackForSandbox();
      break;
    case SYS_unshare:
    case SYS_setns:
      return CallAloneIfRefused(call);
    case SYS_capset:
    case SYS_landlock_restrict_self:
      return CallForWholeProcess(call);
    case SYS_setrlimit:
      BeforeNewLimit(0, static_cast<int>(a), reinterpret_cast<const rlimit*>(b));
      break;
    case SYS_prlimit64:
      BeforeNewLimit(static_cast<pid_t>(a), static_cast<int>(b),
                     reinterpret_cast<const rlimit*>(c));
      break;
    case SYS_exit:
      EndLinkBeforeLastThread();
      break;
    default:
      if (TouchesSampleSignal(number, words)) StepBack({.hazard = wire::Hazard::kSignal});
  }
  return call();
}

[[gnu::noinline]] int CallWatchedPrctl(int option, long a, long b, long c, long d) {
  const auto call = [&] { return long{next_prctl(option, a, b, c, d)}; };
  return static_cast<int>(AroundPrctl({option, a, b, c, d}, call));
}

// A program whose agent is dormant may still start one that would not be.
bool IsWatching() { return !IsSandboxed() && !IsUnderChecker() && !IsOwnThread(); }

}  // namespace

extern "C" int tailfin_prctl(int option, long a, long b, long c, long d) {
  if (SetsUpSandbox(option) && IsWatching()) return CallWatchedPrctl(option, a, b, c, d);
  return next_prctl(option, a, b, c, d);
}
TAILFIN_HOOK(prctl, kAlways);

// Every other call is a tail call, since one may return on another stack, or twice.
extern "C" long tailfin_syscall(long number, long a, long b, long c, long d, long e, long f) {
  switch (number) {
    case SYS_capset:
    case SYS_exit:
    case SYS_landlock_restrict_self:
    case SYS_prctl:
    case SYS_prlimit64:
    case SYS_rt_sigaction:
    case SYS_rt_sigprocmask:
    case SYS_rt_sigtimedwait:
    case SYS_seccomp:
    case SYS_setns:
    case SYS_setrlimit:
#ifdef SYS_signalfd
    case SYS_signalfd:
#endif
    case SYS_signalfd4:
    case SYS_unshare:
      if (IsWatching()) return CallWatched(number, a, b, c, d, e, f);
      [[fallthrough]];
    default:
      return next_syscall(number, a, b, c, d, e, f);
  }
}
TAILFIN_HOOK(syscall, kAlways);

}  // namespace tailfin::agent
