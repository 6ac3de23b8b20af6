// What there is to count in a method.
#pragma once

#include <vector>

#include "agent/jvm/instrument/classfile/code.hpp"
#include "format/wire/profile.hpp"

namespace tailfin::jvm {

struct PlannedCell {
  uint32_t instruction = 0;
  wire::CellMeaning meaning = {};  // Without its names.
  classfile::MemberReference target = {};
};

// In the order of the code, after the one for the entry.
std::vector<PlannedCell> PlanCells(const classfile::ConstantPool& pool,
                                   const classfile::Code& code);

// By instruction: whether a jump leads back to it.
std::vector<bool> FindLoopHeads(const classfile::Code& code);

}  // namespace tailfin::jvm
