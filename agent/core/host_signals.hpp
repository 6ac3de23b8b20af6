// Where the library is preloaded or linked it stands in front of libc's sigaction and signal, so
// that the host sees and sets its own actions and never finds ours.
#pragma once

#include <csignal>

namespace tailfin::agent {

using SignalAction = struct sigaction;

// libc's sigaction, past the hook.
int RealSigaction(int signal, const SignalAction* action, SignalAction* previous);

inline bool HasHandler(const SignalAction& action) {
  return action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
}

inline void CallHandler(const SignalAction& action, int signal, siginfo_t* info, void* context) {
  if ((action.sa_flags & SA_SIGINFO) != 0) return action.sa_sigaction(signal, info, context);
  action.sa_handler(signal);
}

}  // namespace tailfin::agent
