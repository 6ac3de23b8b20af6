// A method's code twice: a plain copy, and one for probes (Arnold and Ryder, PLDI 2001).
//
//   check ---> plain ... check ---> plain loop ---+
//     |                   ^ |                     |
//     |                   +-|---------------------+
//     v                   | v                     |
//   entry ---> probed ... + probed loop ----------+
//
// A check is an `ifne` into the probed copy, at the entry and at each loop's head. Every way to a
// head leads through its check, so a loop still has a single entry, which the JIT needs, and each
// stretch between two checks has the same chance of being counted.
#pragma once

#include <vector>

#include "agent/jvm/instrument/classfile/code.hpp"

namespace tailfin::jvm {

// All numbers are indexes of instructions in `code`.
struct TwinCode {
  classfile::Code code;
  std::vector<uint32_t> checks;  // Each lacks its operand. The first is the entry's.
  uint32_t entry = 0;            // Runs once for a call that begins in the probed copy.
  std::vector<uint32_t> probed;  // By the index in the original.
};

// False if the copies could not meet again: the JVM tells locks, subroutines and objects under
// construction apart by the instruction that began them.
bool CanHaveTwin(const classfile::Code& code, const std::vector<bool>& loop_heads);

TwinCode MakeTwin(const classfile::Code& code, const std::vector<bool>& loop_heads);

}  // namespace tailfin::jvm
