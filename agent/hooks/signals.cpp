// Shows the host its own signal actions and stacks, and none of the agent's.
#include "agent/crash/fatal_signal.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/hook_table.hpp"
#include "agent/platform/signal_stack.hpp"
#include "agent/sampling/sampler.hpp"

namespace tailfin::agent {
namespace {

using SetHandler = NextFunction<sighandler_t(int, sighandler_t)>;
constinit SetHandler next_signal{"signal"}, next_bsd_signal{"bsd_signal"}, next_sigset{"sigset"};
constinit SetHandler next_sysv_signal{"sysv_signal"}, next_strict_signal{"__sysv_signal"};
constinit NextFunction<int(const stack_t*, stack_t*)> next_sigaltstack{"sigaltstack"};

bool MayBeHooked(int signal) { return IsFaultSignal(signal) && HasHookedFaults(); }

bool IsWatchingStacks() { return !IsUnderChecker() && !IsSandboxed(); }

void StepBackIfCrowded() {
  if (IsSignalStackCrowded() && SamplingHazard() == wire::Hazard::kNone)
    StepBack({.hazard = wire::Hazard::kSignal});
}

// libc knows which flags each of these functions stands for.
sighandler_t SetHandlerWith(SetHandler& next, int signal, sighandler_t handler) {
  if (!MayBeHooked(signal)) return next(signal, handler);
  SignalAction previous{};
  SetHostFaultAction(signal, nullptr, &previous);
  const sighandler_t result = next(signal, handler);
  if (result == SIG_ERR) return result;
  UpdateFaultHook(signal);
  return result == SIG_HOLD ? result : previous.sa_handler;
}

}  // namespace

extern "C" int tailfin_sigaction(int signal, const SignalAction* action, SignalAction* previous) {
  if (action != nullptr && IsWatchingStacks()) {
    NoteHostAction(signal, *action);
    StepBackIfCrowded();
  }
  if (!MayBeHooked(signal)) return next_sigaction(signal, action, previous);
  return SetHostFaultAction(signal, action, previous);
}
TAILFIN_HOOK(sigaction, kAlways);

extern "C" sighandler_t tailfin_signal(int signal, sighandler_t handler) {
  return SetHandlerWith(next_signal, signal, handler);
}
TAILFIN_HOOK(signal, kAlways);

extern "C" sighandler_t tailfin_bsd_signal(int signal, sighandler_t handler) {
  return SetHandlerWith(next_bsd_signal, signal, handler);
}
TAILFIN_HOOK(bsd_signal, kAlways);

extern "C" sighandler_t tailfin_sigset(int signal, sighandler_t handler) {
  return SetHandlerWith(next_sigset, signal, handler);
}
TAILFIN_HOOK(sigset, kAlways);

extern "C" sighandler_t tailfin_sysv_signal(int signal, sighandler_t handler) {
  return SetHandlerWith(next_sysv_signal, signal, handler);
}
TAILFIN_HOOK(sysv_signal, kAlways);

// What `signal` means in strict C.
extern "C" sighandler_t tailfin_strict_signal(int signal, sighandler_t handler) {
  return SetHandlerWith(next_strict_signal, signal, handler);
}
TAILFIN_HOOK_AS("__sysv_signal", strict_signal, kAlways);

// A runtime that finds a stack in place, as Rust's and Go's look for, would use that small one.
extern "C" int tailfin_sigaltstack(const stack_t* stack, stack_t* previous) {
  if (stack != nullptr && IsWatchingStacks()) {
    const bool was_used = MaySampleOnSignalStack();
    NoteHostStack(*stack);
    if (was_used && !MaySampleOnSignalStack()) KeepSampleSignal();
    StepBackIfCrowded();
  }
  const int result = next_sigaltstack(stack, previous);
  if (result == 0 && previous != nullptr && IsOwnSignalStack(*previous)) {
    *previous = {.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  }
  return result;
}
TAILFIN_HOOK(sigaltstack, kAlways);

}  // namespace tailfin::agent
