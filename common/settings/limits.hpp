// The limits that users meet. The layout of shared memory (format/wire/layout.hpp) is built on
// them.
#pragma once

#include <cstddef>

namespace tailfin::settings {

// For --buffer, which is rounded down to a whole number of steps.
inline constexpr size_t kMinBufferSize = 256 << 10;
inline constexpr size_t kMaxBufferSize = size_t{2} << 30;
inline constexpr size_t kBufferSizeStep = 16 << 10;

inline constexpr size_t kMaxTriggers = 16;
// A deeper stack keeps this many of its innermost frames, and is marked as truncated.
inline constexpr size_t kMaxFrames = 2048;

}  // namespace tailfin::settings
