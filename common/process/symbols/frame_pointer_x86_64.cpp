#ifdef __x86_64__

#include <algorithm>
#include <string>
#include <utility>

#include "common/process/symbols/frame_pointer.hpp"
#include "common/process/symbols/process_memory.hpp"

namespace tailfin::symbols {
namespace {

constexpr size_t kPrologueSize = 64;
constexpr size_t kSavedRegistersSize = 5 * 8;
constexpr size_t kSearchSize = 8 << 10;

// The operand of the first `sub $N, %rsp`. What lies that far up the stack is the function's own,
// and may hold return addresses of calls long past.
uint64_t SizeOfLocals(std::string_view prologue) {
  const size_t narrow = prologue.find("\x48\x83\xec");
  const size_t wide = prologue.find("\x48\x81\xec");
  if (narrow == wide) return 0;
  walk::CfiReader operand(prologue.substr(std::min(narrow, wide) + 3), 0);
  return std::max<int32_t>(narrow < wide ? operand.Fixed<int8_t>() : operand.Fixed<int32_t>(), 0);
}

enum class Call { kNone, kPossible, kElsewhere };

// What the instruction before `address` says about a call of `function`.
Call CallBefore(pid_t pid, uint64_t address, std::optional<uint64_t> function) {
  const std::string code = ReadProcessMemory(pid, address - 8, 8);
  if (code.size() != 8) return Call::kNone;
  if (code[3] == '\xe8') {
    const uint64_t target = address + walk::CfiReader({&code[4], 4}, 0).Fixed<int32_t>();
    if (!function || target == *function) return Call::kPossible;
    const bool is_plt = ReadProcessMemory(pid, target, 7).find("\xff\x25") != std::string::npos;
    return is_plt ? Call::kPossible : Call::kElsewhere;
  }
  for (const size_t size : {2, 3, 4, 6, 7}) {  // call *operand
    if (code[8 - size] == '\xff' && (code[9 - size] & 0x38) == 0x10) return Call::kPossible;
  }
  return Call::kNone;
}

}  // namespace

std::optional<uint64_t> InferFramePointer(pid_t pid, const walk::Registers& frame,
                                          std::optional<uint64_t> function,
                                          const std::function<bool(uint64_t)>& is_code) {
  const uint64_t start = function.value_or(frame.pc);
  const std::string prologue =
      ReadProcessMemory(pid, start, std::min(frame.pc - start, kPrologueSize));
  const uint64_t lowest = frame.sp + (SizeOfLocals(prologue) & ~7);
  const std::string bytes = ReadProcessMemory(pid, lowest, kSearchSize);
  walk::CfiReader stack(bytes, lowest);
  for (auto saved = stack.Fixed<uint64_t>(); !stack.empty();) {
    const uint64_t place = stack.address() - 8;
    const auto return_address = stack.Fixed<uint64_t>();
    const uint64_t outer_frame = std::exchange(saved, return_address);
    // Undescribed code can be walked only if its caller has a frame pointer too.
    const bool is_plausible =
        function ? place % 16 == 0 : outer_frame > place && outer_frame - place < (1 << 20);
    if (!is_plausible || !is_code(return_address)) continue;
    const Call call = CallBefore(pid, return_address, function);
    // Where the prologue says that it is, a call of another function was followed by a tail call.
    const bool is_expected = place - lowest <= kSavedRegistersSize;
    if (call == Call::kPossible || (call == Call::kElsewhere && is_expected)) return place;
  }
  return std::nullopt;
}

}  // namespace tailfin::symbols

#endif
