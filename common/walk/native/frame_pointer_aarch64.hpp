// See frame_pointer.hpp.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "common/walk/native/instructions_aarch64.hpp"
#include "common/walk/native/unwind.hpp"

namespace tailfin::walk {

// Gives the nearest frame record: a link to the next one, and an address that follows a call.
template <class Copy, class IsCode>
std::optional<uint64_t> InferFramePointer(const Copy& copy, const Registers& frame,
                                          std::optional<uint64_t> /*function*/,
                                          const IsCode& is_code) {
  constexpr uint64_t kLargestFrame = 8 << 20;
  std::array<char, 8 << 10> room;
  for (CfiReader stack(copy(frame.sp, room), frame.sp); !stack.empty();) {
    const uint64_t place = stack.address();
    const auto next = stack.Fixed<uint64_t>();
    const uint64_t return_address = WithoutSignature(stack.Fixed<uint64_t>());
    if (next <= place || next - place > kLargestFrame || !is_code(return_address)) continue;
    std::array<char, 4> call{};
    if (aarch64_code::IsCall(CfiReader(copy(return_address - 4, call), 0).Fixed<uint32_t>()))
      return place;
  }
  return std::nullopt;
}

}  // namespace tailfin::walk
