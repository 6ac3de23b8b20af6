// A traced native function returns to a thunk in the agent. Each thunk stands for one real return
// address, for ever, so whoever finds it on a stack can look that up, from inside the process or
// out.
#pragma once

#include <cstdint>

namespace tailfin::wire {

// As it lies in the agent's code on x86-64.
struct alignas(16) ReturnThunk {
  static constexpr uint32_t kCall = 0xe82454ff;  // call *-24(%rsp), which no compiler writes.
  static constexpr uint64_t kReturnOffset = sizeof kCall;

  uint32_t call;
  uint8_t jump[8];
  uint32_t real_return_offset;  // From the thunk to where the real address is kept.
};
static_assert(sizeof(ReturnThunk) == 16);

}  // namespace tailfin::wire
