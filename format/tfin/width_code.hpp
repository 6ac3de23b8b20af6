// A code for noisy numbers, such as durations, in which zstd finds nothing to match and takes
// several times as long. A number is a prefix code for its class, which is its width and its lowest
// bit, and then the bits between the lowest and the highest as they are.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace tailfin::tfin {

class WidthCode {
 public:
  // So that a number and its prefix, at any bit of a byte, lie within a word.
  static constexpr int kWidestNumber = 46;
  static constexpr size_t kMostClasses = size_t{2} * kWidestNumber;

  // Fits a sample of the numbers, none of which has over `width` bits.
  WidthCode(std::span<const uint64_t> numbers, int width);
  // Takes what Describe appended. Throws Malformed.
  explicit WidthCode(std::string_view& description);

  void Describe(std::string& out) const;
  // The most that Write touches.
  static size_t RoomFor(size_t numbers) { return (numbers + 1) * sizeof(uint64_t); }
  // Gives the end of what it wrote, in whole bytes.
  char* Write(std::span<const uint64_t> numbers, char* out) const;
  // Takes them off the front. Throws Malformed.
  void Read(std::string_view& bytes, std::span<uint64_t> numbers) const;

 private:
  static constexpr int kLongestPrefix = 11;

  // First bit lowest.
  std::array<uint16_t, kMostClasses> Prefixes() const;

  size_t classes_;
  std::array<uint8_t, kMostClasses> lengths_{};  // Of their prefixes.
};

}  // namespace tailfin::tfin
