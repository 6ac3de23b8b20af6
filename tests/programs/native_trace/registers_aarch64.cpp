// Functions whose exact instructions matter.
#include <array>
#include <cstdint>

asm(R"(
  .pushsection .text
  .macro begin name
    .p2align 4
    .globl \name
    .type \name, @function
  \name:
    .cfi_startproc
  .endm
  .macro end name
    .cfi_endproc
    .size \name, . - \name
  .endm

  begin too_short; hint 34; end too_short
  begin count_down; subs x0, x0, #1; b.ne count_down; ret; end count_down
  .p2align 4
  .type undescribed, @function
  undescribed: mov w0, #1; ret
  begin touch_nothing; nop; ret; end touch_nothing

  // Loads every register that a call may change from [x0], calls, and stores them to [x1].
  .macro each_register move
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
      \move x\n, [x19, #8 * \n]
    .endr
    .irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23
      \move q\n, [x19, #128 + 16 * ((\n & 7) | ((\n >> 4) << 3))]
    .endr
  .endm
  begin call_with_registers
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    stp x19, x1, [sp, #16]
    .cfi_offset x19, -16
    mov x19, x0
    each_register ldr
    bl touch_nothing
    ldr x19, [sp, #24]
    each_register str
    ldr x19, [sp, #16]
    ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    ret
  end call_with_registers
  .popsection
)");

using Registers = std::array<uint64_t, 16 + 16 * 2>;
extern "C" void call_with_registers(const Registers& before, Registers& after);

bool CallKeepsRegisters(uint64_t seed) {
  Registers before, after{};
  for (uint64_t& word : before) word = seed = seed * 6364136223846793005 + 1;
  call_with_registers(before, after);
  return before == after;
}
