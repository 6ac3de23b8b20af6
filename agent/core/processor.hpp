// What the core needs to know about the processor.
#pragma once

#include <ucontext.h>

namespace tailfin::agent {

inline bool IsLeavingSystemCall([[maybe_unused]] const ucontext_t& context) {
#ifdef __x86_64__
  // The syscall instruction leaves its return address in rcx.
  return context.uc_mcontext.gregs[REG_RCX] == context.uc_mcontext.gregs[REG_RIP];
#else
  return true;
#endif
}

}  // namespace tailfin::agent
