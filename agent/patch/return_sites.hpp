// The places from which traced functions are called, each with a thunk of its own.
//
// A thunk alone says where its call returns to; no record of open calls is needed for that. So
// whatever the host does with its stacks, such as jumping out of them, switching or copying them or
// handing them to another thread, a return cannot go astray.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "format/wire/return_thunk.hpp"

namespace tailfin::agent {

inline constexpr size_t kReturnSites = 32768;

extern "C" {
[[gnu::visibility("hidden")]] extern const wire::ReturnThunk tailfin_return_thunks[kReturnSites];
// Each is stored once, before the release that puts it in `return_site_index`.
[[gnu::visibility("hidden")]] extern uint64_t tailfin_real_returns[kReturnSites];
}

// An open hash table of thunk numbers, of which 0 is not used.
[[gnu::visibility("hidden")]] extern std::array<std::atomic<uint16_t>, 2 * kReturnSites>
    return_site_index;

[[gnu::always_inline]] inline uint64_t ThunkAt(size_t number) {
  return reinterpret_cast<uint64_t>(&tailfin_return_thunks[number]);
}

[[gnu::always_inline]] inline bool IsInThunk(uint64_t address) {
  return address - ThunkAt(0) < sizeof tailfin_return_thunks;
}

[[gnu::always_inline]] inline uint64_t RealReturnOf(uint64_t address_in_thunk) {
  return tailfin_real_returns[(address_in_thunk - ThunkAt(0)) / sizeof(wire::ReturnThunk)];
}

[[gnu::always_inline]] inline uint16_t HashOfReturn(uint64_t address) {
  return address * 0x9e3779b97f4a7c15 >> 48;
}

// 0 if the place has none yet.
[[gnu::always_inline]] inline uint64_t FindThunk(uint64_t return_address) {
  for (uint16_t at = HashOfReturn(return_address);; ++at) {
    const uint16_t number = return_site_index[at].load(std::memory_order_acquire);
    if (number == 0) return 0;
    if (tailfin_real_returns[number] == return_address) return ThunkAt(number);
  }
}

// 0 if all are taken, or if the caller is generated code, whose runtime may look for its own return
// addresses on the stack. Neither locks nor allocates.
uint64_t FindOrAddThunk(uint64_t return_address);

}  // namespace tailfin::agent
