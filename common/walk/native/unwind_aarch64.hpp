// What a stack walk knows about aarch64: its registers, the rules that its code needs, and one
// step.
//
// A call leaves its return address in the link register. A function that calls others saves that,
// usually beside its caller's frame pointer in a frame record. GCC puts the record at the bottom of
// the frame and Clang at the top, so a record alone does not tell the caller's stack pointer.
#pragma once

#include <elf.h>
#include <ucontext.h>

#include <csignal>
#include <cstddef>
#include <cstdint>

#include "common/walk/native/unwind_row.hpp"

namespace tailfin::walk {

inline constexpr uint16_t kElfMachine = EM_AARCH64;

// Pointer authentication signs a return address in the bits above the address.
constexpr uint64_t WithoutSignature(uint64_t pointer) { return pointer << 16 >> 16; }

struct Registers {
  static constexpr uint64_t kUnknown = 1;  // No frame and no instruction is at an odd address.

  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = kUnknown;
  uint64_t lr = kUnknown;
  bool after_call = false;  // Whether `pc` is a return address, not an interrupted instruction.
  bool is_sp_exact = true;  // After a step by a frame record, the true value may be higher.

  // An address within the instruction that this frame is executing.
  uint64_t address() const { return pc - after_call; }

  static Registers Of(const ucontext_t& context) {
    const mcontext_t& saved = context.uc_mcontext;
    return {.pc = saved.pc, .sp = saved.sp, .fp = saved.regs[29], .lr = saved.regs[30]};
  }

  // The caller of the function whose __builtin_frame_address(0) is given.
  static Registers OfCaller(const void* frame_address) {
    const auto* const frame = static_cast<const uint64_t*>(frame_address);
    return {.pc = WithoutSignature(frame[1]),
            .sp = reinterpret_cast<uint64_t>(frame + 2),
            .fp = frame[0],
            .after_call = true,
            .is_sp_exact = false};
  }
};

// The further registers that HotSpot's interpreter uses; 0 where they are not known.
struct InterpreterRegisters {
  uint64_t lr = 0, x13 = 0, x19 = 0, x22 = 0;

  static InterpreterRegisters Of(const ucontext_t& context) {
    const auto& x = context.uc_mcontext.regs;
    return {WithoutSignature(x[30]), x[13], x[19], x[22]};
  }
};

// How to get from a frame to its caller.
struct UnwindRule {
  enum class Kind : uint8_t {
    kMissing,      // The code has no description.
    kUnsupported,  // It needs a register that a walk does not follow.
    kOutermost,
    kFromSp,    // CFA = sp + offset
    kFromFp,    // CFA = fp + offset
    kByRecord,  // Nothing is known but that fp points to the frame's record.
    kByLink,    // Nothing is known but that the link register has the return address.
    kSignal,    // The kernel left a siginfo and a ucontext at sp.
  };
  static constexpr int16_t kInLinkRegister = 0;
  static constexpr int8_t kUnchanged = 0;
  static constexpr int8_t kLost = INT8_MIN;

  int32_t offset = 0;
  Kind kind = Kind::kMissing;
  // How many words from the return address the caller's fp is, or one of the two constants above.
  int8_t extra = kUnchanged;
  // Below 0 it counts words from the CFA. Above 0 it counts them from 1, at the CFA's register.
  int16_t return_slot = kInLinkRegister;
  bool operator==(const UnwindRule&) const = default;
};

inline constexpr UnwindRule kFramelessRule{.kind = UnwindRule::Kind::kFromSp};
inline constexpr UnwindRule kFramePointerRule{.kind = UnwindRule::Kind::kByRecord};

inline bool FollowsFramePointer(UnwindRule rule) { return rule == kFramePointerRule; }

// Go keeps the return address at the bottom of a frame, and the caller's fp just below that.
inline UnwindRule RuleOfGoFrame(int32_t size) {
  return size == 0 ? kFramelessRule : UnwindRule{size, UnwindRule::Kind::kFromSp, -1, 1};
}

namespace aarch64 {

using Kind = UnwindRule::Kind;
using Place = SavedRegister::Place;

enum Column : uint8_t { kFp = 29, kLink = 30, kSp = 31 };
inline constexpr std::array<uint8_t, 2> kColumns = {kFp, kLink};

inline constexpr uint64_t kSignalContext = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext);

template <class Memory>
bool LeaveSignalFrame(Registers& registers, Memory& memory) {
  const auto read = [&](size_t offset, uint64_t& value) {
    return memory.Read(registers.sp + kSignalContext + offset, value);
  };
  Registers interrupted;
  if (!read(offsetof(mcontext_t, pc), interrupted.pc) ||
      !read(offsetof(mcontext_t, sp), interrupted.sp) ||
      !read(offsetof(mcontext_t, regs[kFp]), interrupted.fp) ||
      !read(offsetof(mcontext_t, regs[kLink]), interrupted.lr)) {
    return false;
  }
  registers = interrupted;
  return true;
}

template <class Memory>
bool StepByRecord(Registers& registers, Memory& memory) {
  const uint64_t record = registers.fp;
  uint64_t fp = 0, pc = 0;
  // Go's record begins one word below its frame.
  if (record + 8 < registers.sp || record % 8 != 0 || !memory.Read(record + 8, pc) ||
      !memory.Read(record, fp)) {
    return false;
  }
  registers = {WithoutSignature(pc), record + 16, fp, Registers::kUnknown, true, false};
  return true;
}

template <class Memory>
bool StepByLink(uint64_t cfa, bool is_exact, Registers& registers, Memory& memory) {
  if (registers.after_call) return false;
  // /proc does not show a blocked thread's link register, so its leaf's caller is passed over.
  if (registers.lr == Registers::kUnknown) return StepByRecord(registers, memory);
  registers = {
      WithoutSignature(registers.lr), cfa, registers.fp, Registers::kUnknown, true, is_exact};
  return true;
}

}  // namespace aarch64

// The vDSO's way back from a signal handler has no description. Its frame is known by the header of
// the floating-point registers, which the kernel saves first.
template <class Memory>
bool IsUndescribedSignalFrame(const Registers& registers, Memory& memory) {
  constexpr uint64_t kHeader = uint64_t{528} << 32 | 0x46508001;
  const uint64_t place = registers.sp + aarch64::kSignalContext + offsetof(mcontext_t, __reserved);
  uint64_t header = 0;
  return registers.is_sp_exact && memory.Read(place, header) && header == kHeader;
}

// For code with no description. `is_described` says whether a return address is in code with one.
template <class Memory, class IsDescribed>
UnwindRule GuessRule(const Registers& registers, bool is_in_module, Memory& memory,
                     const IsDescribed& is_described) {
  using aarch64::Kind;
  if (is_in_module && IsUndescribedSignalFrame(registers, memory)) return {.kind = Kind::kSignal};
  // A PLT entry, or a function of the vDSO that has saved no record.
  uint64_t saved = 0;
  const bool is_leaf = is_in_module && !registers.after_call &&
                       registers.lr != Registers::kUnknown &&
                       !(memory.Read(registers.fp + 8, saved) &&
                         WithoutSignature(saved) == WithoutSignature(registers.lr)) &&
                       is_described(WithoutSignature(registers.lr));
  return is_leaf ? UnwindRule{.kind = Kind::kByLink} : kFramePointerRule;
}

inline UnwindRule RuleAt(const FunctionDescription& function, uint64_t address) {
  using namespace aarch64;
  constexpr UnwindRule kUnsupported{.kind = Kind::kUnsupported};
  if (function.is_signal_frame) return {.kind = Kind::kSignal};
  const auto row = RowFinder(function, kColumns).Find(address);
  if (!row) return kUnsupported;
  const auto& [fp, link] = row->saved;
  if (link.place == Place::kUndefined) return {.kind = Kind::kOutermost};
  // A frame with scalable vectors has a size that only an expression gives.
  if (!row->cfa_expression.empty()) return kFramePointerRule;
  if ((row->cfa_register != kSp && row->cfa_register != kFp) || row->cfa_offset < 0 ||
      row->cfa_offset > INT32_MAX) {
    return kUnsupported;
  }

  UnwindRule rule{static_cast<int32_t>(row->cfa_offset),
                  row->cfa_register == kSp ? Kind::kFromSp : Kind::kFromFp};
  if (link.place == Place::kUnchanged) {
    rule.extra = fp.place == Place::kUnchanged ? UnwindRule::kUnchanged : UnwindRule::kLost;
    return rule;
  }
  if (link.place != Place::kAtOffset || link.offset >= 0 || link.offset % 8 != 0)
    return kUnsupported;
  const int64_t from_base = (row->cfa_offset + link.offset) / 8 + 1;
  const int64_t slot = link.offset / 8 >= INT16_MIN ? link.offset / 8 : from_base;
  if (slot != static_cast<int16_t>(slot) || slot == 0) return kUnsupported;
  rule.return_slot = static_cast<int16_t>(slot);
  if (fp.place == Place::kUnchanged) return rule;
  const int64_t distance = (int64_t{fp.offset} - link.offset) / 8;
  const bool fits = fp.place == Place::kAtOffset && distance != 0 && distance >= -INT8_MAX &&
                    distance <= INT8_MAX;
  rule.extra = fits ? static_cast<int8_t>(distance) : UnwindRule::kLost;
  return rule;
}

// Moves `registers` to the caller's frame, or leaves them alone and returns false.
template <class Memory>
[[gnu::always_inline]] inline bool StepToCaller(UnwindRule rule, Registers& registers,
                                                Memory& memory) {
  using namespace aarch64;
  if (rule.kind != Kind::kFromSp && rule.kind != Kind::kFromFp) [[unlikely]] {
    if (rule.kind == Kind::kSignal) return LeaveSignalFrame(registers, memory);
    if (rule.kind == Kind::kByLink) return StepByLink(registers.sp, false, registers, memory);
    return rule.kind == Kind::kByRecord && StepByRecord(registers, memory);
  }
  uint64_t cfa = (rule.kind == Kind::kFromSp ? registers.sp : registers.fp) + rule.offset;
  if (rule.return_slot == UnwindRule::kInLinkRegister) {
    if (!StepByLink(cfa, true, registers, memory)) return false;
    if (rule.extra == UnwindRule::kLost) registers.fp = Registers::kUnknown;
    return true;
  }
  const int64_t to_return = rule.return_slot < 0
                                ? int64_t{8} * rule.return_slot
                                : int64_t{8} * (rule.return_slot - 1) - rule.offset;
  const int64_t to_fp = to_return + int64_t{8} * rule.extra;
  const bool saves_fp = rule.extra != UnwindRule::kUnchanged && rule.extra != UnwindRule::kLost;
  // fp then points to the place where this function has saved its caller's.
  if (!registers.is_sp_exact && rule.kind == Kind::kFromSp && saves_fp) cfa = registers.fp - to_fp;

  uint64_t pc = 0, fp = rule.extra == UnwindRule::kUnchanged ? registers.fp : Registers::kUnknown;
  if (cfa <= registers.sp || cfa % 8 != 0 || !memory.Read(cfa + to_return, pc)) return false;
  if (saves_fp && !memory.Read(cfa + to_fp, fp)) fp = Registers::kUnknown;
  registers = {.pc = WithoutSignature(pc), .sp = cfa, .fp = fp, .after_call = true};
  return true;
}

}  // namespace tailfin::walk
