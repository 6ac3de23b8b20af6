#pragma once

#include <cstdint>

namespace tailfin::hotspot {

// Its numbers are those of a recording's frames.
enum class FrameKind : uint8_t { kInterpreted = 1, kCompiled, kInlined, kNative };

}  // namespace tailfin::hotspot
