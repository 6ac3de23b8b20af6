// Shows the host its own signal actions and stacks, and none of the agent's.
#include "agent/core/fatal_signal.hpp"
#include "agent/core/signal_stack.hpp"
#include "agent/hooks/table.hpp"

namespace tailfin::agent {
namespace {

using SetHandler = sighandler_t(int, sighandler_t);
constinit NextFunction<SetHandler> next_signal{"signal"};
constinit NextFunction<SetHandler> next_sysv_signal{"__sysv_signal"};  // `signal` in strict C.
constinit NextFunction<int(const stack_t*, stack_t*)> next_sigaltstack{"sigaltstack"};

bool MayBeHooked(int signal) { return IsFaultSignal(signal) && HasHookedFaults(); }

sighandler_t SetFaultHandler(int signal, sighandler_t handler, unsigned flags) {
  SignalAction action{}, previous{};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  if ((flags & SA_NODEFER) == 0) sigaddset(&action.sa_mask, signal);
  return SetHostFaultAction(signal, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}

}  // namespace

extern "C" int tailfin_sigaction(int signal, const SignalAction* action, SignalAction* previous) {
  if (!MayBeHooked(signal)) return next_sigaction(signal, action, previous);
  return SetHostFaultAction(signal, action, previous);
}
TAILFIN_HOOK(sigaction, kAlways);

extern "C" sighandler_t tailfin_signal(int signal, sighandler_t handler) {
  if (!MayBeHooked(signal) || handler == SIG_ERR) return next_signal(signal, handler);
  return SetFaultHandler(signal, handler, SA_RESTART);
}
TAILFIN_HOOK(signal, kAlways);

extern "C" sighandler_t tailfin_sysv_signal(int signal, sighandler_t handler) {
  if (!MayBeHooked(signal) || handler == SIG_ERR) return next_sysv_signal(signal, handler);
  return SetFaultHandler(signal, handler, SA_RESETHAND | SA_NODEFER);
}
TAILFIN_HOOK_AS("__sysv_signal", sysv_signal, kAlways);

// A runtime that finds a stack in place, as Rust's and Go's look for, would use that small one.
extern "C" int tailfin_sigaltstack(const stack_t* stack, stack_t* previous) {
  const int result = next_sigaltstack(stack, previous);
  if (result == 0 && previous != nullptr && IsOwnSignalStack(*previous)) {
    *previous = {.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  }
  return result;
}
TAILFIN_HOOK(sigaltstack, kAlways);

}  // namespace tailfin::agent
