// A traced native function returns to a thunk in the agent. Each thunk stands for one real return
// address, for ever, so whoever finds it on a stack can look that up, from inside the process or
// out.
#pragma once

#include <cstdint>

namespace tailfin::walk {

#ifdef __x86_64__
// As it lies in the agent's code:
//
//   offset of the table's pointer (4 bytes) | exit hook (kExitHookSize) | thunk | thunk | ...
//
// A thunk calls the function and then jumps back to the exit hook. The jump has a fifth byte, 0xff,
// which is also the first byte of the next thunk. Its distance tells the thunk's place in the table
// of real addresses.
struct alignas(8) ReturnThunk {
  static constexpr uint32_t kCall = 0xe82454ff;  // call *-24(%rsp), which no compiler writes.
  static constexpr uint64_t kReturnOffset = sizeof kCall;
  static constexpr uint64_t kExitHookSize = 512;

  // The real return address for the thunk at `address`, or 0 if there is no thunk. `read` gives the
  // aligned word at an address of the process, or 0.
  template <class Read>
  static uint64_t RealReturnAt(uint64_t address, const Read& read) {
    const uint64_t thunk = read(address);
    if (static_cast<uint32_t>(thunk) != kCall) return 0;
    const uint64_t exit_hook = address + sizeof(ReturnThunk) + 1 - (-(thunk >> 40) & 0xffffff);
    const uint64_t table = read(exit_hook - 4 + (read(exit_hook - 8) >> 32));
    return read(table + (address - exit_hook - kExitHookSize));
  }

  uint32_t call;
  uint8_t jump[4];
};
static_assert(sizeof(ReturnThunk) == sizeof(uint64_t));
#else
// As it lies in the agent's code:
//
//   distance to the table's pointer (8 bytes) | 8 unused bytes | thunk | thunk | ...
//
// A thunk calls the function, puts its own address in the link register, and jumps to the exit
// hook.
struct alignas(16) ReturnThunk {
  static constexpr uint64_t kStart = 0x1000001e'd63f0200;  // blr x16; adr x30, .
  static constexpr uint64_t kReturnOffset = 4;

  // The real return address for the thunk at `address`, or 0 if there is no thunk. `read` gives the
  // aligned word at an address of the process, or 0.
  template <class Read>
  static uint64_t RealReturnAt(uint64_t address, const Read& read) {
    if (read(address) != kStart) return 0;
    const uint64_t offset = read(address + sizeof kStart) >> 32;
    const uint64_t distance = address - offset - sizeof(ReturnThunk);
    return read(read(distance + read(distance)) + offset / 2);
  }

  uint64_t start;
  uint32_t jump;
  uint32_t offset;  // From the first thunk.
};
#endif

}  // namespace tailfin::walk
