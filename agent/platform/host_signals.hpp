// Signal actions as the kernel has them. The hooks show the host only its own, and these bypass the
// hooks.
#pragma once

#include <csignal>

#include "agent/platform/next_function.hpp"

namespace tailfin::agent {

using SignalAction = struct sigaction;

constinit inline NextFunction<int(int, const SignalAction*, SignalAction*)> next_sigaction{
    "sigaction"};

inline bool HasHandler(const SignalAction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

}  // namespace tailfin::agent
