// Runs a function's call-frame instructions (DWARF 5, section 6.4.2) up to one address, keeping
// only the few registers that a walk needs.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "common/walk/native/unwind_table.hpp"

namespace tailfin::walk {

struct SavedRegister {
  enum class Place : uint8_t { kUnchanged, kUndefined, kAtOffset, kAtExpression, kElsewhere };
  Place place = Place::kUnchanged;
  int32_t offset = 0;  // From the CFA, the caller's stack pointer before the call.
};

template <size_t kCount>
struct UnwindRow {
  uint64_t cfa_register = 0;
  int64_t cfa_offset = 0;
  std::string_view cfa_expression;  // If not empty, it holds instead of the two above.
  std::array<SavedRegister, kCount> saved;
};

template <size_t kCount>
class RowFinder {
 public:
  using Row = UnwindRow<kCount>;

  // `columns` has the DWARF numbers of the registers to follow.
  RowFinder(const FunctionDescription& function, const std::array<uint8_t, kCount>& columns)
      : function_(function), columns_(columns), location_(function.begin) {}

  std::optional<Row> Find(uint64_t address) {
    if (!Run(function_.common_instructions, address)) return std::nullopt;
    initial_ = row_.saved;
    if (!Run(function_.instructions, address)) return std::nullopt;
    return row_;
  }

 private:
  using Place = SavedRegister::Place;

  // The first three have an operand in their low six bits.
  enum Instruction : uint8_t {
    kAdvance = 0x40,
    kOffset = 0x80,
    kRestore = 0xc0,
    kNop = 0x00,
    kSetLocation,
    kAdvance1,
    kAdvance2,
    kAdvance4,
    kOffsetExtended,
    kRestoreExtended,
    kUndefined,
    kSameValue,
    kRegister,
    kRememberState,
    kRestoreState,
    kCfa,
    kCfaRegister,
    kCfaOffset,
    kCfaExpression,
    kExpression,
    kOffsetSigned,
    kCfaSigned,
    kCfaOffsetSigned,
    kValueOffset,
    kValueOffsetSigned,
    kValueExpression,
    kToggleSigning = 0x2d,  // Of the return address, on aarch64. A walk strips every signature.
    kArgumentsSize = 0x2e,
  };

  bool Run(CfiReader code, uint64_t address) {
    while (!code.empty() && location_ <= address) {
      if (!Execute(code)) return false;
    }
    return code.ok();
  }

  bool Execute(CfiReader& code) {
    const uint8_t byte = code.Byte();
    const uint8_t operand = byte & 0x3f;
    const uint8_t instruction = byte == operand ? byte : byte - operand;
    switch (instruction) {
      case kNop:
      case kToggleSigning:
        return true;
      case kArgumentsSize:
        code.Unsigned();
        return true;
      case kSetLocation:
        location_ = code.Pointer(function_.pointer_encoding);
        return true;
      case kAdvance:
        return Advance(operand);
      case kAdvance1:
        return Advance(code.Byte());
      case kAdvance2:
        return Advance(code.Fixed<uint16_t>());
      case kAdvance4:
        return Advance(code.Fixed<uint32_t>());
      case kRememberState:
        if (depth_ == remembered_.size()) return false;
        remembered_[depth_++] = row_;
        return true;
      case kRestoreState:
        if (depth_ == 0) return false;
        row_ = remembered_[--depth_];
        return true;
      case kCfa:
      case kCfaSigned:
      case kCfaRegister:
        row_.cfa_register = code.Unsigned();
        row_.cfa_expression = {};
        if (instruction == kCfa) row_.cfa_offset = static_cast<int64_t>(code.Unsigned());
        if (instruction == kCfaSigned) row_.cfa_offset = Scaled(code.Signed());
        return true;
      case kCfaOffset:
        row_.cfa_offset = static_cast<int64_t>(code.Unsigned());
        return true;
      case kCfaOffsetSigned:
        row_.cfa_offset = Scaled(code.Signed());
        return true;
      case kCfaExpression:
        row_.cfa_expression = code.TakeBlock().rest();
        return true;
      case kOffset:
      case kRestore:
        return ExecuteOnRegister(instruction, operand, code);
      default:
        return ExecuteOnRegister(instruction, code.Unsigned(), code);
    }
  }

  bool ExecuteOnRegister(uint8_t instruction, uint64_t column, CfiReader& code) {
    const size_t index = std::find(columns_.begin(), columns_.end(), column) - columns_.begin();
    SavedRegister saved;
    switch (instruction) {
      case kOffset:
      case kOffsetExtended:
        saved = {Place::kAtOffset, static_cast<int32_t>(Scaled(code.Unsigned()))};
        break;
      case kOffsetSigned:
        saved = {Place::kAtOffset, static_cast<int32_t>(Scaled(code.Signed()))};
        break;
      case kRestore:
      case kRestoreExtended:
        if (index < kCount) saved = initial_[index];
        break;
      case kSameValue:
        break;
      case kUndefined:
        saved.place = Place::kUndefined;
        break;
      case kRegister:
      case kValueOffset:
      case kValueOffsetSigned:
        code.Unsigned();
        saved.place = Place::kElsewhere;
        break;
      case kExpression:
      case kValueExpression:
        code.TakeBlock();
        saved.place = instruction == kExpression ? Place::kAtExpression : Place::kElsewhere;
        break;
      default:
        return false;
    }
    if (index < kCount) row_.saved[index] = saved;
    return true;
  }

  bool Advance(uint64_t steps) {
    location_ += steps * function_.code_factor;
    return true;
  }
  int64_t Scaled(uint64_t number) const {
    return static_cast<int64_t>(number * function_.data_factor);
  }

  const FunctionDescription& function_;
  const std::array<uint8_t, kCount>& columns_;
  uint64_t location_;
  Row row_;
  std::array<SavedRegister, kCount> initial_;
  std::array<Row, 4> remembered_;  // Compilers nest one deep, and a handler's stack may be small.
  size_t depth_ = 0;
};

}  // namespace tailfin::walk
