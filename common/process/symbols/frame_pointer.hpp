#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>

#include "common/walk/native/unwind.hpp"

namespace tailfin::symbols {

// The kernel tells a blocked thread's pc and stack pointer, but not its frame pointer. This works
// that out for a frame, from the prologue at `function` if that is known, and from the
// return addresses on the stack. A function that calls alloca can mislead it.
std::optional<uint64_t> InferFramePointer(pid_t pid, const walk::Registers& frame,
                                          std::optional<uint64_t> function,
                                          const std::function<bool(uint64_t)>& is_code);

}  // namespace tailfin::symbols
