// Finds the code whose CPU time has raised a sample's signal.
//
// The tick that makes a timer expire often takes the processor from the thread too. If the thread
// is sent another signal before it runs again, as by the JDK's recorder, both are pending. The
// kernel delivers the lower number first, and then ours on top of it. So our context is that of the
// other handler's first instruction, although that handler has not run at all.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

// The context that a handler is about to be given; null unless `context` is at a handler's start.
inline const ucontext_t* FindContextOfUnstartedHandler(const ucontext_t& context) {
#ifdef __x86_64__
  // The kernel has pushed a return address, a context and the signal's information. It passes the
  // signal and those two addresses as arguments, and clears rax.
  const greg_t* const registers = context.uc_mcontext.gregs;
  const greg_t pushed = registers[REG_RSP] + static_cast<greg_t>(sizeof(void*));
  if (registers[REG_RDX] != pushed || registers[REG_RSI] != pushed + kInfoOffset ||
      registers[REG_RAX] != 0 || registers[REG_RDI] <= 0 || registers[REG_RDI] >= NSIG) {
    return nullptr;
  }
  // Other code could have those values by chance, but would not have this address on its stack.
  const auto* const inner = reinterpret_cast<const ucontext_t*>(pushed);
  const auto distance = reinterpret_cast<greg_t>(inner->uc_mcontext.fpregs) - pushed;
  return distance > kInfoOffset && distance < 1024 ? inner : nullptr;
#else
  // The kernel has pushed the signal's information and a context, and passes their addresses.
  const mcontext_t& registers = context.uc_mcontext;
  const bool is_start = registers.regs[1] == registers.sp &&
                        registers.regs[2] == registers.sp - kInfoOffset &&
                        registers.regs[0] - 1 < NSIG - 1;
  const auto* const inner = reinterpret_cast<const ucontext_t*>(registers.regs[2]);
  return is_start && reinterpret_cast<const _aarch64_ctx*>(inner->uc_mcontext.__reserved)->magic ==
                         FPSIMD_MAGIC
             ? inner
             : nullptr;
#endif
}

inline const ucontext_t& InterruptedCode(const ucontext_t& context) {
  const ucontext_t* interrupted = &context;
  while (const ucontext_t* const inner = FindContextOfUnstartedHandler(*interrupted)) {
    interrupted = inner;
  }
  return *interrupted;
}

}  // namespace tailfin::agent
