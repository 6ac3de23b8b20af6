// What the core needs to know about the processor.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <cstdint>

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

// False if a handler was called by another that had only the signal's number to pass on.
inline bool IsSignalFrame(const void* info, const void* context) {
  const uintptr_t distance =
      reinterpret_cast<uintptr_t>(info) - reinterpret_cast<uintptr_t>(context);
#ifdef __x86_64__
  // The kernel's context ends with one word of signal mask, and the information follows.
  return distance == offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);
#else
  return distance == -sizeof(siginfo_t);
#endif
}

}  // namespace tailfin::agent
