// Between the stubs and C++: the hooks save every register, and show the call as a HookFrame.
//
// A hook first tries a quick function, which uses only general registers and calls nothing. If that
// declines, it saves the vector and floating-point state too and calls the full one.
//
// To see the return, the entry hook has a thunk call the function anew (see return_sites.hpp).
// Calls and returns stay paired, so the processor still predicts them.
#pragma once

#include <ucontext.h>
#include <unwind.h>

#include <array>
#include <cstdint>

namespace tailfin::agent {

struct Probe;

struct HookFrame {
#ifdef __x86_64__
  uint64_t result() const { return scratch[0]; }
  std::array<uint64_t, 6> arguments;
  std::array<uint64_t, 3> scratch;
#else
  uint64_t result() const { return arguments[0]; }
  std::array<uint64_t, 8> arguments;
  std::array<uint64_t, 10> scratch;
#endif
  uint64_t thunk;  // Set on entry: the one that is to call the function, or 0 for none.
  union {
    const Probe* probe;   // Given on entry,
    uint64_t resumption;  // and replaced by where to go on.
  };
  uint64_t caller_fp;
  uint64_t return_address;  // This is its place on the stack. On exit, make it the real one.

  uint64_t slot() const { return reinterpret_cast<uint64_t>(&return_address); }
};

extern "C" {

void tailfin_entry_hook();

bool tailfin_enter_quickly(HookFrame& frame);
void tailfin_enter(HookFrame& frame);
bool tailfin_exit_quickly(HookFrame& frame);
void tailfin_exit(HookFrame& frame);
// The thunks' personality routine: an exception or pthread_exit is passing.
_Unwind_Reason_Code tailfin_unwind(int version, _Unwind_Action actions,
                                   _Unwind_Exception_Class kind, _Unwind_Exception* exception,
                                   _Unwind_Context* context);

}  // extern "C"

// Why the hooks cannot work in this process; null if they can.
const char* ObstacleToHooks();

// Lets an unwinder go on from a thunk's frame. Gives the HookFrame::slot of its call, or 0.
uint64_t PassThunk(_Unwind_Context* context);

// Fills in what a stack walk needs to begin at the first instruction of `function`.
void DescribeCall(const HookFrame& frame, uint64_t function, ucontext_t& context);

}  // namespace tailfin::agent
