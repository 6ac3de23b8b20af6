#include <sys/auxv.h>

#include <cstddef>

#include "agent/patch/hooks.hpp"
#include "agent/patch/return_sites.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::agent {

static_assert(sizeof(HookFrame) == 176 && offsetof(HookFrame, thunk) == 144);
static_assert(kReturnSites == 32768 && offsetof(ReturnSites, real_returns) == 0);

// Set before the first function is patched.
extern "C" {
[[gnu::used]] constinit bool tailfin_has_scalable_vectors = false;
}

// A stub jumps to the entry hook with its probe in x16. No call keeps x16 or x17. A compiler may
// keep any other register across a call of a function that it knows, so the hooks keep them all.
asm(R"(
  .pushsection .text.tailfin_hooks, "ax", @progbits
  .arch_extension sve

  .macro each_register move
    \move x0, x1, [sp, #0]
    \move x2, x3, [sp, #16]
    \move x4, x5, [sp, #32]
    \move x6, x7, [sp, #48]
    \move x8, x9, [sp, #64]
    \move x10, x11, [sp, #80]
    \move x12, x13, [sp, #96]
    \move x14, x15, [sp, #112]
    \move x18, x17, [sp, #128]
  .endm
  .macro each_vector move
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
      \move q\n, [sp, #16 * \n]
    .endr
  .endm
  .macro each_scalable_vector move
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
      \move p\n, [sp, #\n, mul vl]
    .endr
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
      \move z\n, [sp, #\n + 2, mul vl]
    .endr
  .endm

  .macro run_hook quick, full
    sub sp, sp, #176
    .cfi_def_cfa_offset 176
    stp x29, x30, [sp, #160]
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    add x29, sp, #160
    .cfi_def_cfa x29, 16
    str x16, [sp, #152]
    mrs x17, nzcv
    each_register stp
    mov x0, sp
    bl \quick
    tbnz w0, #0, 2f
    mov x0, sp
    mrs x1, fpsr
    str x1, [sp, #-16]!
    adrp x1, tailfin_has_scalable_vectors
    ldrb w1, [x1, :lo12:tailfin_has_scalable_vectors]
    cbz w1, 3f
    addvl sp, sp, #-17
    addvl sp, sp, #-17
    each_scalable_vector str
    bl \full
    each_scalable_vector ldr
    b 1f
  3:
    sub sp, sp, #512
    each_vector str
    bl \full
    each_vector ldr
  1:
    sub sp, x29, #176
    ldr x1, [sp], #16
    msr fpsr, x1
  2:
    each_register ldp
    msr nzcv, x17
    ldp x17, x16, [sp, #144]
    .cfi_def_cfa sp, 176
    ldp x29, x30, [sp, #160]
    .cfi_restore x29
    .cfi_restore x30
    add sp, sp, #176
    .cfi_def_cfa_offset 0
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

  begin tailfin_entry_hook
    run_hook tailfin_enter_quickly, tailfin_enter
    cbz x17, 4f
    br x17
  4:
    br x16
  end tailfin_entry_hook

  begin tailfin_exit_hook
    run_hook tailfin_exit_quickly, tailfin_exit
    ret
  end tailfin_exit_hook

  .p2align 4
  .quad tailfin_return_sites - .
  .quad 0

  // Each is a walk::ReturnThunk, and its frame is empty. libgcc tells frames apart by their CFA, so
  // this one claims a higher CFA, and then says what the caller's stack pointer really is.
  //
  // The return address is what RealReturnAt gives. Line by line:
  //   thunk = x30, less its signature and its low four bits
  //   place = thunk - thunk->offset - 16; table = *(place + *place)
  //   the result is *(table + thunk->offset / 2)
  begin tailfin_return_thunks
    .cfi_personality 0x1b, tailfin_unwind
    .cfi_def_cfa_offset 8
    .cfi_escape 0x14, 31, 1
    .cfi_escape 0x16, 30, 31
    .cfi_escape 0x8e, 0, 0x0e, 0xf0, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0, 0x1a
    .cfi_escape 0x12, 0x23, 12, 0x94, 4, 0x16, 0x14, 0x1c, 0x40, 0x1c, 0x12, 0x06, 0x22, 0x06
    .cfi_escape 0x16, 0x31, 0x25, 0x22, 0x06
    .set .Loffset, 0
    .rept 32768
      blr x16
      adr x30, .
      b tailfin_exit_hook
      .long .Loffset
      .set .Loffset, .Loffset + 16
    .endr
  end tailfin_return_thunks

  .popsection
)");

const char* ObstacleToHooks() {
  tailfin_has_scalable_vectors = (getauxval(AT_HWCAP) & HWCAP_SVE) != 0;
  return nullptr;
}

void DescribeCall(const HookFrame& frame, uint64_t function, ucontext_t& context) {
  mcontext_t& registers = context.uc_mcontext;
  registers.pc = function;
  registers.sp = frame.slot() + sizeof frame.return_address;
  registers.regs[29] = frame.caller_fp;
  registers.regs[30] = frame.return_address;
}

uint64_t PassThunk(_Unwind_Context* context) {
  return IsInThunk(_Unwind_GetIP(context)) ? _Unwind_GetCFA(context) - sizeof(uint64_t) : 0;
}

}  // namespace tailfin::agent
