// What the agent needs to know about the processor.
#pragma once

#include <ucontext.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstddef>
#include <cstdint>

#include "common/process/sandbox/kernel_call.hpp"
#include "common/settings/address_space.hpp"
#include "common/walk/native/instructions_aarch64.hpp"

// For a function that the kernel calls. QEMU's user mode calls it with a misaligned stack.
#ifdef __x86_64__
#define TAILFIN_SIGNAL_HANDLER [[gnu::force_align_arg_pointer]]
#else
#define TAILFIN_SIGNAL_HANDLER
#endif

namespace tailfin::agent {

// Never faults, whatever the address.
[[gnu::always_inline]] inline void PrefetchForWrite(const char* address) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*address));  // The builtin needs a flag to become this instruction.
#else
  __builtin_prefetch(address, 1);
#endif
}

// The next two are for a word that only the calling thread and its signal handlers change. Each is
// one instruction, so no signal can come in the middle, but without the costly lock prefix.
// ThreadSanitizer cannot see into assembly, and gets the portable form.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
// Stores `value` if the word is 0, and says whether it was. It acquires.
[[gnu::always_inline]] inline bool ReplaceZero(std::atomic<uintptr_t>& word, uintptr_t value) {
  // It declares no output, since GCC 12 can miscompile an `asm goto` that has one.
  asm goto("xor %%eax, %%eax; cmpxchg %1, %0; jne %l[was_not_zero]"
           :
           : "m"(word), "r"(value)
           : "rax", "cc", "memory"
           : was_not_zero);
  return true;
was_not_zero:
  return false;
}
// It releases.
[[gnu::always_inline]] inline void Increment(std::atomic<uint32_t>& word) {
  asm volatile("addl $1, %0" : "+m"(word) : : "memory");
}
#else
[[gnu::always_inline]] inline bool ReplaceZero(std::atomic<uintptr_t>& word, uintptr_t value) {
  uintptr_t zero = 0;
  return word.compare_exchange_strong(zero, value, std::memory_order_acquire);
}
[[gnu::always_inline]] inline void Increment(std::atomic<uint32_t>& word) {
  word.fetch_add(1, std::memory_order_release);
}
#endif

// The stack pointer that longjmp will restore from this jmp_buf. glibc mixes it with a guard.
#ifdef __x86_64__
inline uint64_t TargetOfLongJump(uint64_t buffer) {
  constexpr size_t kStackPointer = 6;
  uint64_t pointer = reinterpret_cast<const uint64_t*>(buffer)[kStackPointer];
  asm("ror $17, %0; xor %%fs:0x30, %0" : "+r"(pointer));
  return pointer;
}
#else
// The guard is private to the loader, but a jmp_buf of our own gives it away.
inline uint64_t TargetOfLongJump(uint64_t buffer) {
  constexpr size_t kStackPointer = 13;
  jmp_buf own;
  _setjmp(own);
  uint64_t pointer = 0;
  asm volatile("mov %0, sp" : "=r"(pointer));
  return reinterpret_cast<const uint64_t*>(buffer)[kStackPointer] ^ own->__jmpbuf[kStackPointer] ^
         pointer;
}
#endif

// Makes a system call without libc, so it bypasses the agent's own hook on `syscall` and leaves
// errno alone. An error comes back as its negative number.
inline long SystemCall(long number, auto... arguments) {
  const long words[4] = {(long)arguments...};
  return sandbox::CallKernel(number, words[0], words[1], words[2], words[3]);
}

inline bool IsLeavingSystemCall(const ucontext_t& context) {
#ifdef __x86_64__
  // The syscall instruction leaves its return address in rcx.
  return context.uc_mcontext.gregs[REG_RCX] == context.uc_mcontext.gregs[REG_RIP];
#else
  const uint64_t pc = context.uc_mcontext.pc;
  // The page before the pc's may not be mapped.
  return pc % kSmallestPage == 0 ||
         reinterpret_cast<const uint32_t*>(pc)[-1] == aarch64_code::kSystemCall;
#endif
}

// The distance from the ucontext_t to the siginfo_t in a signal frame.
#ifdef __x86_64__
// The kernel's context ends with one word of signal mask, and the information follows.
inline constexpr ptrdiff_t kInfoOffset = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);
#else
inline constexpr ptrdiff_t kInfoOffset = -ptrdiff_t{sizeof(siginfo_t)};
#endif

// False if a handler was called by another that had only the signal's number to pass on.
inline bool IsSignalFrame(const void* info, const void* context) {
  return reinterpret_cast<uintptr_t>(info) == reinterpret_cast<uintptr_t>(context) + kInfoOffset;
}

}  // namespace tailfin::agent
