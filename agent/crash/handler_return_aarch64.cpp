#include "agent/crash/handler_return.hpp"

#include <ucontext.h>

#include <cstddef>
#include <cstdint>

namespace tailfin::agent {

extern "C" void tailfin_return_from_handler();

extern "C" [[gnu::used]] void tailfin_after_handler(const siginfo_t* info) {
  AfterFaultHandler(info->si_signo);
}

// It takes the place of the vDSO's way back to the kernel, and describes its frame to unwinders:
// every register is in the context that follows the siginfo at the top of the stack. Column 96 is
// the one that GCC's unwinder keeps for the pc of a signal frame. An unwinder looks just before a
// return address, so the description begins one instruction early.
static_assert(sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) == 312);
asm(R"(
  .pushsection .text
  .p2align 2
  .cfi_startproc simple
  .cfi_signal_frame
  .cfi_return_column 96
  .cfi_escape 0x0f, 4, 0x8f, 0xb0, 4, 0x06
  .set .Loffset, 312
  .irp register, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,96
    .cfi_escape 0x10, \register, 3, 0x8f, (.Loffset & 0x7f) | 0x80, .Loffset >> 7
    .set .Loffset, .Loffset + 8
  .endr
  nop
  .globl tailfin_return_from_handler
  .hidden tailfin_return_from_handler
tailfin_return_from_handler:
  mov x0, sp
  bl tailfin_after_handler
  mov x8, #139
  svc #0
  .cfi_endproc
  .popsection
)");

void CopyFaultContext(const siginfo_t& /*info*/, const void* context, ucontext_t& copy) {
  copy.uc_mcontext = static_cast<const ucontext_t*>(context)->uc_mcontext;
}

// The hook has saved the kernel's return address in its frame record, and loads it again before it
// jumps to the host's handler. Only the agent's own records are sure to be there.
void WatchForReturn(void* context) {
  constexpr uint32_t kLoadSigreturn = 0xd2801168;  // mov x8, #139
  constexpr int kOwnFrames = 3;
  auto* record = static_cast<void**>(__builtin_frame_address(0));
  for (int frames = 1; frames < kOwnFrames && record[0] < context; ++frames)
    record = static_cast<void**>(record[0]);
  if (record[0] > context && *static_cast<const uint32_t*>(record[1]) == kLoadSigreturn)
    *static_cast<void* volatile*>(&record[1]) =
        reinterpret_cast<void*>(tailfin_return_from_handler);
}

}  // namespace tailfin::agent
