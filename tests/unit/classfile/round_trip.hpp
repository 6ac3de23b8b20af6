#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tailfin::testing {

struct RoundTrip {
  int methods_edited = 0;
  std::string difference;  // Empty if there is none.
};

// Inserts runs of `nop` into every method at places that `seed` picks, writes the class and reads
// it again. Everything must still name the instruction that it named before.
RoundTrip EditAndCompare(std::string_view class_bytes, uint32_t seed);

}  // namespace tailfin::testing
