// Functions whose exact instructions matter.
#include <array>
#include <cstdint>

asm(R"(
  .pushsection .text
  .macro begin name
    .globl \name
    .type \name, @function
  \name:
    .cfi_startproc
  .endm
  .macro end name
    .cfi_endproc
    .size \name, . - \name
  .endm

  .p2align 4
  begin too_short; ret; end too_short
  begin count_down; dec %rdi; jnz count_down; ret; end count_down
  .p2align 4
  .type undescribed, @function
  undescribed: mov $1, %eax; ret
  .p2align 4
  begin touch_nothing; nopl 1(%rax, %rax); ret; end touch_nothing

  # Loads every register that a call may change from (%rdi), calls, and stores them to (%rsi).
  .macro each_register integer, vector
    .set .Loffset, 0
    .irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
      \integer %\name, .Loffset
      .set .Loffset, .Loffset + 8
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
      \vector %ymm\number, .Loffset
      .set .Loffset, .Loffset + 32
    .endr
  .endm
  .macro load_integer register, offset; mov \offset(%rbx), \register; .endm
  .macro load_vector register, offset; vmovdqu \offset(%rbx), \register; .endm
  .macro store_integer register, offset; mov \register, \offset(%rbx); .endm
  .macro store_vector register, offset; vmovdqu \register, \offset(%rbx); .endm
  .p2align 4
  begin call_with_registers
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbx, -16
    sub $16, %rsp
    .cfi_adjust_cfa_offset 16
    mov %rsi, (%rsp)
    mov %rdi, %rbx
    each_register load_integer, load_vector
    call touch_nothing
    mov (%rsp), %rbx
    each_register store_integer, store_vector
    vzeroupper
    add $16, %rsp
    .cfi_adjust_cfa_offset -16
    pop %rbx
    .cfi_adjust_cfa_offset -8
    ret
  end call_with_registers
  .popsection
)");

using Registers = std::array<uint64_t, 9 + 16 * 4>;
extern "C" void call_with_registers(const Registers& before, Registers& after);

bool CallKeepsRegisters(uint64_t seed) {
  Registers before, after{};
  for (uint64_t& word : before) word = seed = seed * 6364136223846793005 + 1;
  call_with_registers(before, after);
  return before == after;
}
