#include "agent/core/host_signals.hpp"

#include <tailfin/tailfin.h>

#include "agent/core/fatal_signal.hpp"
#include "agent/core/next_function.hpp"
#include "agent/core/sample_signal.hpp"

namespace tailfin::agent {

// A sanitizer's runtime stands in the same place, and must see every handler.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

int RealSigaction(int signal, const SignalAction* action, SignalAction* previous) {
  return sigaction(signal, action, previous);
}

#else

namespace {

constinit NextFunction<int(int, const SignalAction*, SignalAction*)> next_sigaction{"sigaction"};
constinit NextFunction<sighandler_t(int, sighandler_t)> next_signal{"signal"};

// Handlers call both, and dlsym is not for handlers.
[[gnu::constructor(200)]] void FindSignalFunctions() {
  next_sigaction.get();
  next_signal.get();
}

int SetForHost(int signal, const SignalAction* action, SignalAction* previous) {
  if (IsFaultSignal(signal)) return SetHostFaultAction(signal, action, previous);
  if (SetHostSampleAction(signal, action, previous)) return 0;
  return RealSigaction(signal, action, previous);
}

}  // namespace

int RealSigaction(int signal, const SignalAction* action, SignalAction* previous) {
  return next_sigaction.get()(signal, action, previous);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" TAILFIN_API int sigaction(int signal, const SignalAction* action,
                                     SignalAction* previous) noexcept {
  return SetForHost(signal, action, previous);
}

extern "C" TAILFIN_API sighandler_t signal(int signal, sighandler_t handler) noexcept {
  const bool concerns_us = IsFaultSignal(signal) || signal == SIGURG || signal == SIGWINCH;
  if (!concerns_us || handler == SIG_ERR) return next_signal.get()(signal, handler);
  SignalAction action{}, previous{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigaddset(&action.sa_mask, signal);
  return SetForHost(signal, &action, &previous) == 0 ? previous.sa_handler : SIG_ERR;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif

}  // namespace tailfin::agent
