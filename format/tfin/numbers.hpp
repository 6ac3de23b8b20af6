// Small encodings of numbers that the parts of a block share. All arithmetic wraps.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "format/tfin/record.hpp"

namespace tailfin::tfin {

inline uint64_t ZigZag(uint64_t value) {
  return (value << 1) ^ static_cast<uint64_t>(static_cast<int64_t>(value) >> 63);
}
inline uint64_t UnZigZag(uint64_t value) { return (value >> 1) ^ (0 - (value & 1)); }

inline void AppendVarint(std::string& bytes, uint64_t number) {
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  bytes += static_cast<char>(number);
}

inline uint64_t TakeVarint(std::string_view& bytes) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = Take<uint8_t>(bytes);
    number |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return number;
  }
  throw Malformed("a number has over ten bytes");
}

}  // namespace tailfin::tfin
