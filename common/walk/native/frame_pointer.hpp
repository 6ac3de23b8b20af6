// The kernel tells a blocked thread's pc and stack pointer, but not its frame pointer.
// InferFramePointer works that out for a frame, from the return addresses on the stack. A function
// that calls alloca can mislead it.
//
//   Copy: std::string_view (uint64_t address, std::span<char> room), which gives what can be read
#pragma once

#ifdef __x86_64__
#include "common/walk/native/frame_pointer_x86_64.hpp"
#else
#include "common/walk/native/frame_pointer_aarch64.hpp"
#endif
