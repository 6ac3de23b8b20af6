// Signal actions as the kernel has them, past the hooks that show the host only its own.
#pragma once

#include <csignal>

#include "agent/core/next_function.hpp"

namespace tailfin::agent {

using SignalAction = struct sigaction;

constinit inline NextFunction<int(int, const SignalAction*, SignalAction*)> next_sigaction{
    "sigaction"};

inline bool HasHandler(const SignalAction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

inline void CallHandler(const SignalAction& action, int signal, siginfo_t* info, void* context) {
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(signal, info, context);
  action.sa_handler(signal);
}

}  // namespace tailfin::agent
