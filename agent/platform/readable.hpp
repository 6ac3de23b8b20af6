// Asks the kernel whether a read would fault, for walks that may follow a wild pointer.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

// Tests the word at `address` by passing it to rt_sigprocmask as a signal set. The kernel reads the
// set before it finds the request invalid, and no sandbox that lets a program start threads forbids
// this call.
inline bool IsReadable(uint64_t address) {
  return SystemCall(SYS_rt_sigprocmask, -1, address, nullptr, sizeof(uint64_t)) == -EINVAL;
}

}  // namespace tailfin::agent
