// The places from which traced functions are called, each with a thunk of its own.
//
// A thunk alone says where its call returns to; no record of open calls is needed for that. So
// whatever the host does with its stacks, such as jumping out of them, switching or copying them or
// handing them to another thread, a return cannot go astray.
#pragma once

#include <atomic>
#include <cstdint>

#include "agent/platform/growing.hpp"
#include "common/walk/native/return_thunk.hpp"

namespace tailfin::agent {

inline constexpr size_t kReturnSites = 32768;

struct ReturnSites {
  // By thunk. Each is stored once, before the release that puts it in `index`.
  uint64_t real_returns[kReturnSites];
  // An open hash table of thunk numbers, of which 0 is not used.
  std::atomic<uint16_t> index[2 * kReturnSites];
};

extern "C" {
[[gnu::visibility("hidden")]] extern const walk::ReturnThunk tailfin_return_thunks[kReturnSites];
// It is mapped before the first function is patched.
[[gnu::visibility("hidden")]] extern Lazy<ReturnSites> tailfin_return_sites;
}

[[gnu::always_inline]] inline uint64_t ThunkAt(size_t number) {
  return reinterpret_cast<uint64_t>(&tailfin_return_thunks[number]);
}

[[gnu::always_inline]] inline bool IsInThunk(uint64_t address) {
  return address - ThunkAt(0) < sizeof tailfin_return_thunks;
}

[[gnu::always_inline]] inline uint64_t RealReturnOf(uint64_t address_in_thunk) {
  const size_t number = (address_in_thunk - ThunkAt(0)) / sizeof(walk::ReturnThunk);
  return tailfin_return_sites.get()->real_returns[number];
}

[[gnu::always_inline]] inline uint16_t HashOfReturn(uint64_t address) {
  return address * 0x9e3779b97f4a7c15 >> 48;
}

// Gives 0 if the return address has no thunk yet.
[[gnu::always_inline]] inline uint64_t FindThunk(uint64_t return_address) {
  const ReturnSites& sites = *tailfin_return_sites.get();
  for (uint16_t at = HashOfReturn(return_address);; ++at) {
    const uint16_t number = sites.index[at].load(std::memory_order_acquire);
    if (number == 0) return 0;
    if (sites.real_returns[number] == return_address) return ThunkAt(number);
  }
}

// Maps the table if that is not yet done. Gives false for want of memory. Only the link thread
// calls it.
bool MapReturnSites();

// Gives 0 if all thunks are taken, or if the caller is generated code, whose runtime may look for
// its own return addresses on the stack. Neither locks nor allocates.
uint64_t FindOrAddThunk(uint64_t return_address);

}  // namespace tailfin::agent
