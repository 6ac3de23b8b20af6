// Guards that keep the agent's work from showing in the host's thread state.
//
// Masks here are the kernel's words. libc would leave out the signals that it keeps for itself, and
// the sample signal is one of those.
#pragma once

#include <sys/syscall.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstring>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

// glibc's signals for cancelling a thread, and for making each thread change its user.
inline constexpr int kCancelSignal = 32;
inline constexpr int kSetIdSignal = 33;

constexpr uint64_t SignalBits(auto... signals) { return ((uint64_t{1} << (signals - 1)) | ...); }

inline constexpr uint64_t kLibcSignals = SignalBits(kCancelSignal, kSetIdSignal);
// Every signal but the faults, which kill the process if they are raised while blocked.
inline constexpr uint64_t kAsynchronousSignals =
    ~SignalBits(SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS);
// For a thread that may wait for a lock. setuid holds one until every thread has taken its signal.
inline constexpr uint64_t kHostSignals = kAsynchronousSignals & ~kLibcSignals;

inline uint64_t BitsOf(const sigset_t& set) {
  uint64_t bits = 0;
  memcpy(&bits, &set, sizeof bits);
  return bits;
}

// Gives the earlier mask.
inline uint64_t SetSignalMask(int how, uint64_t bits) {
  uint64_t previous = 0;
  SystemCall(SYS_rt_sigprocmask, how, &bits, &previous, sizeof bits);
  return previous;
}

class SignalsBlocked {
 public:
  explicit SignalsBlocked(uint64_t signals = kAsynchronousSignals)
      : previous_(SetSignalMask(SIG_BLOCK, signals)) {}
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { SetSignalMask(SIG_SETMASK, previous_); }

 private:
  const uint64_t previous_;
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
