// The registers of user mode that a perf sample carries for the walkers.
#pragma once

#include <asm/perf_regs.h>

#include <array>

#include "common/process/perf/perf_ring.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::perf {

// The kernel writes them in the order of their numbers.
#ifdef __x86_64__
inline constexpr uint64_t kWalkRegisters = 1 << PERF_REG_X86_AX | 1 << PERF_REG_X86_BX |
                                           1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP |
                                           1 << PERF_REG_X86_IP | 1 << PERF_REG_X86_R13;

inline walk::Registers TakeRegisters(std::string_view& body, walk::InterpreterRegisters& further) {
  const auto [ax, bx, fp, sp, pc, r13] = Take<std::array<uint64_t, 6>>(body);
  further = {ax, bx, r13};
  return {.pc = pc, .sp = sp, .fp = fp, .bx = bx};
}
#else
inline constexpr uint64_t kWalkRegisters = 1UL << PERF_REG_ARM64_X13 | 1UL << PERF_REG_ARM64_X19 |
                                           1UL << PERF_REG_ARM64_X22 | 1UL << PERF_REG_ARM64_X29 |
                                           1UL << PERF_REG_ARM64_LR | 1UL << PERF_REG_ARM64_SP |
                                           1UL << PERF_REG_ARM64_PC;

inline walk::Registers TakeRegisters(std::string_view& body, walk::InterpreterRegisters& further) {
  const auto [x13, x19, x22, fp, lr, sp, pc] = Take<std::array<uint64_t, 7>>(body);
  further = {walk::WithoutSignature(lr), x13, x19, x22};
  return {.pc = pc, .sp = sp, .fp = fp, .lr = lr};
}
#endif

}  // namespace tailfin::perf
