#include <cpuid.h>

#include <cstddef>

#include "agent/patch/hooks.hpp"
#include "agent/patch/return_sites.hpp"
#include "agent/platform/live_stack.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::agent {

static_assert(offsetof(HookFrame, caller_fp) == 88 && offsetof(HookFrame, thunk) == 72);
static_assert(kReturnSites == 32768 && walk::ReturnThunk::kExitHookSize == 512);
static_assert(offsetof(ReturnSites, real_returns) == 0);

asm(R"(
  .pushsection .text.tailfin_hooks, "ax", @progbits

  # x87, SSE, AVX and AVX-512, and the end of the last of them in the save area.
  .set STATE_MASK, 0xe7
  .set STATE_SIZE, 2688

  .macro each_register move
    \move %rdi, -88
    \move %rsi, -80
    \move %rdx, -72
    \move %rcx, -64
    \move %r8, -56
    \move %r9, -48
    \move %rax, -40
    \move %r10, -32
    \move %r11, -24
  .endm
  .macro save register, offset
    mov \register, \offset(%rbp)
  .endm
  .macro restore register, offset
    mov \offset(%rbp), \register
  .endm

  .macro run_hook quick, full
    .cfi_def_cfa %rbp, 16
    lea -88(%rbp), %rsp
    each_register save
    mov %rsp, %rdi
    and $-16, %rsp
    call \quick
    test %al, %al
    jnz 1f
    sub $STATE_SIZE, %rsp
    and $-64, %rsp
    xor %edx, %edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
      mov %rdx, \offset(%rsp)
    .endr
    mov $STATE_MASK, %eax
    xsave64 (%rsp)
    lea -88(%rbp), %rdi
    call \full
    xor %edx, %edx
    mov $STATE_MASK, %eax
    xrstor64 (%rsp)
  1:
    each_register restore
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
  .endm

  .macro begin name
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, @function
  \name:
    .cfi_startproc
  .endm
  .macro end name
    .cfi_endproc
    .size \name, . - \name
  .endm

  # What these read from below the stack pointer is in the red zone, which signals leave alone.
  begin tailfin_entry_hook
    .cfi_def_cfa_offset 24
    .cfi_offset %rbp, -16
    lea 8(%rsp), %rbp
    run_hook tailfin_enter_quickly, tailfin_enter
    cmpq $0, -24(%rsp)
    jne 2f
    jmp *-16(%rsp)
  2:
    lea 8(%rsp), %rsp
    .cfi_def_cfa_offset 0
    jmp *-32(%rsp)
  end tailfin_entry_hook

  .p2align 4
  .skip 12, 0xcc
  .long tailfin_return_sites - .
  begin tailfin_exit_hook
  .Lexit:
    .cfi_def_cfa_offset 0
    lea -8(%rsp), %rsp
    .cfi_def_cfa_offset 8
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    run_hook tailfin_exit_quickly, tailfin_exit
    ret
  end tailfin_exit_hook

  .org .Lexit + 512, 0xcc

  # Each is a walk::ReturnThunk, and its frame is empty. The return address is what RealReturnAt
  # gives, or pc itself once the personality routine has put the real address back. Line by line:
  #   thunk = pc & -8
  #   if thunk->call != kCall, the result is pc
  #   distance = -(the jump's operand) & 0xffffff
  #   place = thunk - distance + 5, which is 4 bytes before the exit hook; table = *(place + *place)
  #   the result is *(table + distance - 9 - kExitHookSize)
  # Twenty zeros come first. They fill valgrind's expression stack, so that it skips the rule in
  # silence; otherwise it prints a warning about an operation that it does not know.
  begin tailfin_return_thunks
    .cfi_personality 0x1b, tailfin_unwind
    .cfi_def_cfa_offset 0
    .cfi_escape 0x16, 16, 68
    .rept 20
      .cfi_escape 0x30
    .endr
    .cfi_escape 0x80, 0, 0x12, 0x09, 0xf8, 0x1a
    .cfi_escape 0x12, 0x94, 4, 0x0c, 0xff, 0x54, 0x24, 0xe8, 0x2e, 0x28, 29, 0
    .cfi_escape 0x12, 0x23, 5, 0x94, 4, 0x1f, 0x0c, 0xff, 0xff, 0xff, 0, 0x1a
    .cfi_escape 0x16, 0x14, 0x1c, 0x23, 5, 0x12, 0x94, 4, 0x22, 0x06
    .cfi_escape 0x22, 0x0a, 0x09, 0x02, 0x1c, 0x06, 0x12, 0x13
    .set .Ldistance, 512 + 9
    .rept 32768
      call *-24(%rsp)
      .long 0xe9 | (-.Ldistance & 0xffffff) << 8
      .set .Ldistance, .Ldistance + 8
    .endr
    .byte 0xff
  end tailfin_return_thunks

  .popsection
)");

const char* ObstacleToHooks() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (__get_cpuid(1, &eax, &ebx, &ecx, &edx) == 0 || (ecx & bit_OSXSAVE) == 0) {
    return "the processor lacks XSAVE";
  }
  uint64_t shadow_stack = 0;
  asm volatile("rdsspq %0" : "+r"(shadow_stack));  // It does nothing where there is none.
  return shadow_stack != 0 ? "the process has a shadow stack, which forbids return hooks" : nullptr;
}

void DescribeCall(const HookFrame& frame, uint64_t function, ucontext_t& context) {
  greg_t* const registers = context.uc_mcontext.gregs;
  registers[REG_RIP] = static_cast<greg_t>(function);
  registers[REG_RSP] = static_cast<greg_t>(frame.slot());
  registers[REG_RBP] = static_cast<greg_t>(frame.caller_fp);
  registers[REG_RBX] = walk::Registers::kUnknown;
}

// libgcc tells frames apart by their stack pointers, and would take a thunk's empty frame for that
// of the handler above it. So the search, which comes first, takes the thunk off the stack. The
// context is the host's unwinder's, and is believed only if the stack bears it out.
uint64_t PassThunk(_Unwind_Context* context) {
  const auto here = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
  const uint64_t slot = _Unwind_GetCFA(context) - sizeof slot;
  uint64_t thunk = 0;
  if (!IsInThunk(_Unwind_GetIP(context)) || !LiveStack(here).Read(slot, thunk) || !IsInThunk(thunk))
    return 0;
  *reinterpret_cast<uint64_t*>(slot) = RealReturnOf(thunk);
  return slot;
}

}  // namespace tailfin::agent
