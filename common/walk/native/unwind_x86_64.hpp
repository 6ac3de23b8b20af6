// What a stack walk knows about x86-64: its registers, the rules that its code needs, and one step.
#pragma once

#include <elf.h>
#include <ucontext.h>

#include <cstddef>
#include <cstdint>

#include "common/walk/native/unwind_row.hpp"

namespace tailfin::walk {

inline constexpr uint16_t kElfMachine = EM_X86_64;

struct Registers {
  static constexpr uint64_t kUnknown = 1;  // No frame is at an odd address.

  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = kUnknown;
  uint64_t bx = kUnknown;   // The loader's lazy binder keeps its frame here.
  bool after_call = false;  // Whether `pc` is a return address, not an interrupted instruction.

  // An address within the instruction that this frame is executing.
  uint64_t address() const { return pc - after_call; }

  static Registers Of(const ucontext_t& context) {
    const auto get = [&](int name) -> uint64_t { return context.uc_mcontext.gregs[name]; };
    return {.pc = get(REG_RIP), .sp = get(REG_RSP), .fp = get(REG_RBP), .bx = get(REG_RBX)};
  }

  // The caller of the function whose __builtin_frame_address(0) is given.
  static Registers OfCaller(const void* frame_address) {
    const auto* const frame = static_cast<const uint64_t*>(frame_address);
    return {.pc = frame[1],
            .sp = reinterpret_cast<uint64_t>(frame + 2),
            .fp = frame[0],
            .after_call = true};
  }
};

// The further registers that HotSpot's interpreter uses; 0 where they are not known.
struct InterpreterRegisters {
  uint64_t rax = 0, rbx = 0, r13 = 0;

  static InterpreterRegisters Of(const ucontext_t& context) {
    const auto get = [&](int name) -> uint64_t { return context.uc_mcontext.gregs[name]; };
    return {get(REG_RAX), get(REG_RBX), get(REG_R13)};
  }
};

// How to get from a frame to its caller. The return address is the word below the CFA.
struct UnwindRule {
  enum class Kind : uint8_t {
    kMissing,      // The code has no description.
    kUnsupported,  // It needs a register that a walk does not follow.
    kOutermost,
    kFromSp,      // CFA = sp + offset
    kFromFp,      // CFA = fp + offset
    kFromBx,      // CFA = bx + offset
    kStoredAtSp,  // CFA = *(sp + offset) + extra
    kStoredAtFp,  // CFA = *(fp + offset) + extra: a realigned stack.
    kPlt,         // CFA = sp + offset, and a word more from byte `extra` of each entry.
    kSignal,      // The kernel left a ucontext at sp.
  };
  static constexpr uint8_t kUnchanged = 0;
  static constexpr uint8_t kAtFp = 254;
  static constexpr uint8_t kLost = 255;

  int32_t offset = 0;
  Kind kind = Kind::kMissing;
  // How many words below the CFA the caller's value is, or one of the constants above.
  uint8_t fp_slot = kUnchanged;
  uint8_t bx_slot = kUnchanged;
  uint8_t extra = 0;
  bool operator==(const UnwindRule&) const = default;
};

// The guesses for code with no description.
inline constexpr UnwindRule kFramelessRule{.offset = 8, .kind = UnwindRule::Kind::kFromSp};
inline constexpr UnwindRule kFramePointerRule{
    .offset = 16, .kind = UnwindRule::Kind::kFromFp, .fp_slot = 2, .bx_slot = UnwindRule::kLost};

inline bool FollowsFramePointer(UnwindRule rule) { return rule.kind == UnwindRule::Kind::kFromFp; }

// A Go function that has a frame keeps its caller's frame pointer below the return address.
inline UnwindRule RuleOfGoFrame(int32_t size) {
  return {.offset = size + 8,
          .kind = UnwindRule::Kind::kFromSp,
          .fp_slot = size != 0 ? uint8_t{2} : UnwindRule::kUnchanged,
          .bx_slot = UnwindRule::kLost};
}

// libc describes its way back from a signal handler.
bool IsUndescribedSignalFrame(const Registers& /*registers*/, auto& /*memory*/) { return false; }

// For code with no description. `is_described` says whether a return address is in code with one.
template <class Memory, class IsDescribed>
UnwindRule GuessRule(const Registers& registers, bool /*is_in_module*/, Memory& memory,
                     const IsDescribed& is_described) {
  // A stub, such as a PLT entry of some linkers, has only its return address on the stack.
  uint64_t top = 0;
  const bool is_stub = !registers.after_call && memory.Read(registers.sp, top) && is_described(top);
  return is_stub ? kFramelessRule : kFramePointerRule;
}

namespace x86_64 {

using Kind = UnwindRule::Kind;
using Place = SavedRegister::Place;

enum Column : uint8_t { kBx = 3, kFp = 6, kSp = 7, kReturn = 16 };
inline constexpr std::array<uint8_t, 3> kColumns = {kFp, kBx, kReturn};

inline UnwindRule MakeRule(Kind kind, int64_t offset, uint64_t extra = 0) {
  if (offset != static_cast<int32_t>(offset) || extra > UINT8_MAX) kind = Kind::kUnsupported;
  return {
      .offset = static_cast<int32_t>(offset), .kind = kind, .extra = static_cast<uint8_t>(extra)};
}

// Knows the expressions that compilers, linkers and OpenSSL's assembly write.
inline UnwindRule RuleOfExpression(std::string_view expression) {
  enum : uint8_t { kDeref = 0x06, kPlusConstant = 0x23, kLiteral = 0x30, kRegisterPlus = 0x70 };
  constexpr UnwindRule kUnsupported{.kind = Kind::kUnsupported};
  CfiReader code(expression, 0);
  const int base = code.Byte() - kRegisterPlus;
  const int64_t offset = code.Signed();
  if (base != kSp && base != kFp) return kUnsupported;

  // ((pc & 15) >= N) << 3, added to the base.
  const std::string_view rest = code.rest();
  if (base == kSp && rest.size() == 9 && rest.starts_with(std::string_view("\x80\0\x3f\x1a", 4)) &&
      rest.ends_with("\x2a\x33\x24\x22")) {
    return MakeRule(Kind::kPlt, offset, rest[4] - kLiteral);
  }
  if (code.Byte() != kDeref) return kUnsupported;
  if (!code.empty() && code.Byte() != kPlusConstant) return kUnsupported;
  const uint64_t extra = code.empty() ? 0 : code.Unsigned();
  if (!code.empty()) return kUnsupported;
  return MakeRule(base == kSp ? Kind::kStoredAtSp : Kind::kStoredAtFp, offset, extra);
}

inline uint8_t SlotOf(const SavedRegister& saved) {
  if (saved.place == Place::kUnchanged) return UnwindRule::kUnchanged;
  const int32_t slot = saved.offset / -8;
  const bool fits = saved.offset % 8 == 0 && slot > 0 && slot < UnwindRule::kAtFp;
  return saved.place == Place::kAtOffset && fits ? slot : UnwindRule::kLost;
}

template <class Memory>
[[gnu::always_inline]] inline uint64_t Restore(uint64_t value, uint8_t slot, uint64_t cfa,
                                               uint64_t sp, Memory& memory) {
  if (slot == UnwindRule::kUnchanged) return value;
  if (slot == UnwindRule::kLost) return Registers::kUnknown;
  const uint64_t address = slot == UnwindRule::kAtFp ? value : cfa - 8 * slot;
  // An epilogue has popped it already; compilers do not describe that.
  if (address < sp) return value;
  return memory.Read(address, value) ? value : Registers::kUnknown;
}

template <class Memory>
bool LeaveSignalFrame(Registers& registers, Memory& memory) {
  const uint64_t saved = registers.sp + offsetof(ucontext_t, uc_mcontext.gregs);
  const auto read = [&](int name, uint64_t& value) { return memory.Read(saved + 8 * name, value); };
  Registers interrupted;
  if (!read(REG_RIP, interrupted.pc) || !read(REG_RSP, interrupted.sp) ||
      !read(REG_RBP, interrupted.fp) || !read(REG_RBX, interrupted.bx)) {
    return false;
  }
  registers = interrupted;
  return true;
}

}  // namespace x86_64

inline UnwindRule RuleAt(const FunctionDescription& function, uint64_t address) {
  using namespace x86_64;
  if (function.is_signal_frame) return {.kind = Kind::kSignal};
  const auto row = RowFinder(function, kColumns).Find(address);
  if (!row) return {.kind = Kind::kUnsupported};
  const auto& [fp, bx, return_address] = row->saved;
  if (return_address.place == Place::kUndefined) return {.kind = Kind::kOutermost};
  if (SlotOf(return_address) != 1) return {.kind = Kind::kUnsupported};

  const Kind kind = row->cfa_register == kSp   ? Kind::kFromSp
                    : row->cfa_register == kFp ? Kind::kFromFp
                    : row->cfa_register == kBx ? Kind::kFromBx
                                               : Kind::kUnsupported;
  UnwindRule rule = row->cfa_expression.empty() ? MakeRule(kind, row->cfa_offset)
                                                : RuleOfExpression(row->cfa_expression);
  const bool realigned = rule.kind == Kind::kStoredAtFp && fp.place == Place::kAtExpression;
  rule.fp_slot = realigned ? UnwindRule::kAtFp : SlotOf(fp);
  rule.bx_slot = SlotOf(bx);
  return rule;
}

// Moves `registers` to the caller's frame, or leaves them alone and returns false.
template <class Memory>
[[gnu::always_inline]] inline bool StepToCaller(UnwindRule rule, Registers& registers,
                                                Memory& memory) {
  using namespace x86_64;
  uint64_t cfa = registers.sp + rule.offset;
  if (rule.kind == Kind::kFromFp) {
    cfa = registers.fp + rule.offset;
  } else if (rule.kind != Kind::kFromSp) [[unlikely]] {
    if (rule.kind == Kind::kSignal) return LeaveSignalFrame(registers, memory);
    if (rule.kind == Kind::kFromBx) {
      cfa = registers.bx + rule.offset;
    } else if (rule.kind == Kind::kPlt) {
      cfa += (registers.pc & 15) >= rule.extra ? 8 : 0;
    } else if (rule.kind == Kind::kStoredAtSp || rule.kind == Kind::kStoredAtFp) {
      uint64_t stored = 0;
      if (!memory.Read(rule.kind == Kind::kStoredAtSp ? cfa : registers.fp + rule.offset, stored)) {
        return false;
      }
      cfa = stored + rule.extra;
    } else {
      return false;
    }
  }
  uint64_t pc = 0;
  if (cfa <= registers.sp || cfa % 8 != 0 || !memory.Read(cfa - 8, pc)) return false;
  registers = {.pc = pc,
               .sp = cfa,
               .fp = Restore(registers.fp, rule.fp_slot, cfa, registers.sp, memory),
               .bx = Restore(registers.bx, rule.bx_slot, cfa, registers.sp, memory),
               .after_call = true};
  return true;
}

}  // namespace tailfin::walk
