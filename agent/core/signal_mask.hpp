// Guards that keep the agent's work from showing in the host's thread state.
#pragma once

#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <initializer_list>

namespace tailfin::agent {

// Every signal but the faults, which kill the process if they are raised while blocked.
inline sigset_t AsynchronousSignals() {
  sigset_t set;
  sigfillset(&set);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) sigdelset(&set, fault);
  return set;
}

class SignalsBlocked {
 public:
  explicit SignalsBlocked(const sigset_t& set = AsynchronousSignals()) {
    pthread_sigmask(SIG_BLOCK, &set, &previous_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_;
};

class ErrnoKept {
 public:
  ErrnoKept() = default;
  ErrnoKept(const ErrnoKept&) = delete;
  ErrnoKept& operator=(const ErrnoKept&) = delete;
  ~ErrnoKept() { errno = value_; }

 private:
  int value_ = errno;
};

}  // namespace tailfin::agent
