// What the core needs to know about the processor.
#pragma once

#include <ucontext.h>

namespace tailfin::agent {

// Never faults, whatever the address.
[[gnu::always_inline]] inline void PrefetchForWrite(const char* address) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*address));  // The builtin needs a flag to become this instruction.
#else
  __builtin_prefetch(address, 1);
#endif
}

inline bool IsLeavingSystemCall([[maybe_unused]] const ucontext_t& context) {
#ifdef __x86_64__
  // The syscall instruction leaves its return address in rcx.
  return context.uc_mcontext.gregs[REG_RCX] == context.uc_mcontext.gregs[REG_RIP];
#else
  return true;
#endif
}

}  // namespace tailfin::agent
