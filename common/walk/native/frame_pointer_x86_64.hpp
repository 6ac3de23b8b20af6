// See frame_pointer.hpp. The function's prologue says where on the stack to begin the search.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include "common/walk/native/unwind.hpp"

namespace tailfin::walk {
namespace detail {

// The operand of the first `sub $N, %rsp`. What lies that far up the stack is the function's own,
// and may hold return addresses of calls long past.
inline uint64_t SizeOfLocals(std::string_view prologue) {
  const size_t narrow = prologue.find("\x48\x83\xec");
  const size_t wide = prologue.find("\x48\x81\xec");
  if (narrow == wide) return 0;
  prologue.remove_prefix(std::min(narrow, wide) + 3);
  CfiReader operand(prologue, 0);
  return std::max<int32_t>(narrow < wide ? operand.Fixed<int8_t>() : operand.Fixed<int32_t>(), 0);
}

enum class Call { kNone, kPossible, kElsewhere };

// What the instruction before `address` says about a call of `function`.
template <class Copy>
Call CallBefore(const Copy& copy, uint64_t address, std::optional<uint64_t> function) {
  std::array<char, 8> room{};
  const std::string_view code = copy(address - room.size(), room);
  if (code.size() != room.size()) return Call::kNone;
  if (code[3] == '\xe8') {
    const uint64_t target = address + CfiReader({&code[4], 4}, 0).Fixed<int32_t>();
    if (!function || target == *function) return Call::kPossible;
    const bool is_plt =
        copy(target, std::span(room).first(7)).find("\xff\x25") != std::string_view::npos;
    return is_plt ? Call::kPossible : Call::kElsewhere;
  }
  for (const size_t size : {2, 3, 4, 6, 7}) {  // call *operand
    if (code[8 - size] == '\xff' && (code[9 - size] & 0x38) == 0x10) return Call::kPossible;
  }
  return Call::kNone;
}

}  // namespace detail

// `function` is where the frame's function begins, if that is known.
template <class Copy, class IsCode>
std::optional<uint64_t> InferFramePointer(const Copy& copy, const Registers& frame,
                                          std::optional<uint64_t> function, const IsCode& is_code) {
  using detail::Call;
  constexpr size_t kPrologueSize = 64, kSavedRegistersSize = 5 * 8, kSearchSize = 8 << 10;
  std::array<char, kSearchSize> room;
  const uint64_t start = function.value_or(frame.pc);
  const std::string_view prologue =
      copy(start, std::span(room).first(std::min(frame.pc - start, kPrologueSize)));
  const uint64_t lowest = frame.sp + (detail::SizeOfLocals(prologue) & ~7);
  CfiReader stack(copy(lowest, room), lowest);
  for (auto saved = stack.Fixed<uint64_t>(); !stack.empty();) {
    const uint64_t place = stack.address() - 8;
    const auto return_address = stack.Fixed<uint64_t>();
    const uint64_t outer_frame = std::exchange(saved, return_address);
    // Undescribed code can be walked only if its caller has a frame pointer too.
    const bool is_plausible =
        function ? place % 16 == 0 : outer_frame > place && outer_frame - place < (1 << 20);
    if (!is_plausible || !is_code(return_address)) continue;
    const Call call = detail::CallBefore(copy, return_address, function);
    // Where the prologue says that it is, a call of another function was followed by a tail call.
    const bool is_expected = place - lowest <= kSavedRegistersSize;
    if (call == Call::kPossible || (call == Call::kElsewhere && is_expected)) return place;
  }
  return std::nullopt;
}

}  // namespace tailfin::walk
