// The one stack walker. It needs no frame pointers, takes no lock and allocates nothing. The agent
// runs it on live memory in a signal handler; the daemon on a copy of a stack, or on the memory of
// another process.
//
//   address ──► RuleCache ── miss ──► UnwindTable ──► RowFinder ──► UnwindRule ──► StepToCaller
//
// A rule is decoded from the module's own table when an address is first seen, so a module can be
// walked from the moment it is loaded.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "common/walk/native/unwind_table.hpp"

#if defined(__x86_64__)
#include "common/walk/native/unwind_x86_64.hpp"
#elif defined(__aarch64__)
#include "common/walk/native/unwind_aarch64.hpp"
#else
#error "Stack walking is not written for this processor"
#endif

namespace tailfin::walk {

// A module at its place in one process.
struct LoadedCode {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t bias = 0;      // An address in the process, less this, is one in the module.
  uint64_t entry = 0;     // The ELF entry point, in the module.
  uint64_t cache_id = 0;  // Not 0, and shared by no other module that uses the same RuleCache.
  UnwindTable table = {};
  // For code that a table of another kind describes, such as Go's.
  UnwindRule (*find_other_rule)(const LoadedCode& code, uint64_t address) = nullptr;

  bool Contains(uint64_t address) const { return address - begin < end - begin; }
};

// In the `extra` of a missing rule: a described function begins at the next byte.
inline constexpr decltype(UnwindRule::extra) kPrecedesFunction = 1;

// The rules of recently seen addresses, for any number of threads and handlers at once.
class RuleCache {
 public:
  [[gnu::always_inline]] UnwindRule Find(const LoadedCode& code, uint64_t address) {
    const uint64_t key = (address + ((code.cache_id << 36) - code.bias)) * 0x9e3779b97f4a7c15;
    Slot& slot = slots_[key >> (64 - kSlotBits)];
    uint64_t rule = slot.rule.load(std::memory_order_relaxed);
    if ((slot.check.load(std::memory_order_relaxed) ^ rule) != key) [[unlikely]] {
      rule = std::bit_cast<uint64_t>(Decode(code, address - code.bias));
      slot.rule.store(rule, std::memory_order_relaxed);
      slot.check.store(key ^ rule, std::memory_order_relaxed);
    }
    return std::bit_cast<UnwindRule>(rule);
  }

 private:
  static constexpr int kSlotBits = 12;

  // Each is the other's partner: halves from two different writes do not give the key.
  struct Slot {
    std::atomic<uint64_t> rule;
    std::atomic<uint64_t> check;
  };

  [[gnu::noinline]] static UnwindRule Decode(const LoadedCode& code, uint64_t address) {
    if (const auto function = code.table.FindFunction(address)) return RuleAt(*function, address);
    if (code.find_other_rule != nullptr) {
      const UnwindRule rule = code.find_other_rule(code, address);
      if (rule.kind != UnwindRule::Kind::kMissing) return rule;
    }
    // The few instructions at which the kernel enters the loader have no description.
    constexpr uint64_t kEntrySize = 80;
    const bool is_entry = code.entry != 0 && address - code.entry < kEntrySize;
    if (is_entry) return {.kind = UnwindRule::Kind::kOutermost};
    return code.table.FindFunction(address + 1) ? UnwindRule{.extra = kPrecedesFunction}
                                                : UnwindRule{};
  }

  std::array<Slot, 1 << kSlotBits> slots_{};
};

enum class WalkEnd : uint8_t {
  kComplete,  // At the thread's first frame.
  kStopped,   // By the visitor. The registers are those of the frame that it refused.
  kLost,      // The registers are those of the last frame, whose caller could not be found.
};

// Calls `visit(address, module)` for each frame, leaf first, until it returns false; that is what
// bounds the walk. `module` is null for generated code, which is walked by frame pointer.
//
//   Modules: const M* Find(uint64_t address), where M is or derives from LoadedCode; and perhaps
//            uint64_t RealReturn(uint64_t pc), which gives 0 unless `pc` is in a ReturnThunk
//   Memory:  bool Read(uint64_t address, uint64_t& word), which refuses rather than faults; and
//            perhaps void NoteFrame(uint64_t sp), which is called before each visit
template <class Modules, class Memory, class Visitor>
WalkEnd WalkStack(Registers& start, Modules& modules, Memory& memory, RuleCache& rules,
                  Visitor visit) {
  using Kind = UnwindRule::Kind;
  Registers registers = start;
  decltype(modules.Find(0)) module = nullptr;
  bool follows_frame_pointers = false;
  for (;;) {
    if constexpr (requires { modules.RealReturn(0); }) {
      if (const uint64_t real = modules.RealReturn(registers.pc)) [[unlikely]] {
        registers.pc = real;
        registers.after_call = true;
      }
    }
    const uint64_t address = registers.address();
    if (module == nullptr || !module->Contains(address)) module = modules.Find(address);
    if constexpr (requires { memory.NoteFrame(0); }) memory.NoteFrame(registers.sp);
    if (!visit(address, module)) {
      start = registers;
      return WalkEnd::kStopped;
    }

    UnwindRule rule = module != nullptr ? rules.Find(*module, address) : UnwindRule{};
    if (rule.kind == Kind::kOutermost) return WalkEnd::kComplete;
    if (rule.kind == Kind::kMissing) [[unlikely]] {
      if (follows_frame_pointers && registers.fp == 0) return WalkEnd::kComplete;
      // No call returns to the first byte of a function; makecontext planted that address.
      if (registers.after_call && rule.extra == kPrecedesFunction) return WalkEnd::kComplete;
      rule = GuessRule(registers, module != nullptr, memory, [&](uint64_t return_address) {
        const auto caller = modules.Find(return_address - 1);
        return caller != nullptr && rules.Find(*caller, return_address - 1).kind != Kind::kMissing;
      });
    }
    follows_frame_pointers = FollowsFramePointer(rule);
    if (!StepToCaller(rule, registers, memory)) {
      start = registers;
      return WalkEnd::kLost;
    }
    if (registers.pc == 0 && registers.after_call) return WalkEnd::kComplete;
  }
}

}  // namespace tailfin::walk
