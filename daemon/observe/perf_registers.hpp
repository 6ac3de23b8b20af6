// The registers that a walk needs, as perf events give them.
#pragma once

#include <asm/perf_regs.h>

#include "daemon/observe/perf_ring.hpp"
#include "format/wire/unwind.hpp"

namespace tailfin::perf {

#ifdef __x86_64__
inline constexpr uint64_t kWalkRegisters =
    1 << PERF_REG_X86_BX | 1 << PERF_REG_X86_BP | 1 << PERF_REG_X86_SP | 1 << PERF_REG_X86_IP;

inline wire::Registers TakeRegisters(std::string_view& body) {
  const auto [bx, fp, sp, pc] = Take<std::array<uint64_t, 4>>(body);
  return {.pc = pc, .sp = sp, .fp = fp, .bx = bx};
}
#endif

}  // namespace tailfin::perf
