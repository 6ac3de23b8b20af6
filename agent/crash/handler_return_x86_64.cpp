#include "agent/crash/handler_return.hpp"

#include <ucontext.h>

#include <cstddef>

#include "agent/platform/processor.hpp"

namespace tailfin::agent {

extern "C" void tailfin_return_from_handler();

extern "C" [[gnu::used]] TAILFIN_SIGNAL_HANDLER void tailfin_after_handler(const char* context) {
  AfterFaultHandler(reinterpret_cast<const siginfo_t*>(context + kInfoOffset)->si_signo);
}

// It takes the place of libc's restorer, and describes its frame to unwinders as that does: every
// register is in the context at the top of the stack. An unwinder looks at the byte before a return
// address, so the description begins one byte early.
static_assert(offsetof(ucontext_t, uc_mcontext.gregs) == 40 && REG_RSP == 15 && REG_RIP == 16);
asm(R"(
  .pushsection .text
  .cfi_startproc simple
  .cfi_signal_frame
  .cfi_escape 0x0f, 4, 0x77, 0xa0, 1, 0x06
  .set .Loffset, 40
  .irp register, 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16
    .cfi_escape 0x10, \register, 3, 0x77, (.Loffset & 0x7f) | 0x80, .Loffset >> 7
    .set .Loffset, .Loffset + 8
  .endr
  nop
  .globl tailfin_return_from_handler
  .hidden tailfin_return_from_handler
tailfin_return_from_handler:
  mov %rsp, %rdi
  call tailfin_after_handler
  mov $15, %eax
  syscall
  .cfi_endproc
  .popsection
)");

void CopyFaultContext(const siginfo_t& info, const void* context, ucontext_t& copy) {
  copy.uc_mcontext = static_cast<const ucontext_t*>(context)->uc_mcontext;
  // A breakpoint is reported at the instruction after it, which may belong to another function.
  if (info.si_signo == SIGTRAP && info.si_code == SI_KERNEL) --copy.uc_mcontext.gregs[REG_RIP];
}

void WatchForReturn(void* context) {
  uint64_t shadow_stack = 0;
  asm volatile("rdsspq %0" : "+r"(shadow_stack));  // It does nothing where there is none.
  if (shadow_stack != 0) return;
  static_cast<void (**)()>(context)[-1] = tailfin_return_from_handler;
}

}  // namespace tailfin::agent
