#pragma once

#include <algorithm>
#include <cstdint>

namespace tailfin {

// What is left to others on a file system of this size, unless --min-free says otherwise.
constexpr uint64_t UsualMinFree(uint64_t capacity) {
  return std::min<uint64_t>(100 << 20, capacity / 20);
}

}  // namespace tailfin
