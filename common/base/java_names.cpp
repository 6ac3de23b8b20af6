#include "common/base/java_names.hpp"

#include <algorithm>
#include <cstdint>

namespace tailfin {

// The JVM writes NUL as two bytes, and a character beyond 16 bits as two surrogates of three each.
std::string FromModifiedUtf8(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = [&](size_t at) -> uint32_t { return static_cast<uint8_t>(text[at]); };
    if (text.starts_with("\xC0\x80")) {
      result += '\0';
      text.remove_prefix(2);
    } else if (text.size() >= 6 && byte(0) == 0xED && byte(1) >> 4 == 0xA && byte(3) == 0xED &&
               byte(4) >> 4 == 0xB) {
      const uint32_t code = 0x10000 + ((byte(1) & 0xF) << 16 | (byte(2) & 0x3F) << 10 |
                                       (byte(4) & 0xF) << 6 | (byte(5) & 0x3F));
      result += static_cast<char>(0xF0 | code >> 18);
      for (const int shift : {12, 6, 0}) result += static_cast<char>(0x80 | (code >> shift & 0x3F));
      text.remove_prefix(6);
    } else {
      result += text[0];
      text.remove_prefix(1);
    }
  }
  return result;
}

std::string JavaName(std::string_view internal) {
  std::string name = FromModifiedUtf8(internal);
  std::ranges::replace(name, '/', '.');
  return name;
}

// Class.getName puts a slash before a hidden class's suffix, where the JVM has a plus or a dot.
std::string ClassName(std::string_view internal, bool hidden) {
  std::string name = JavaName(internal);
  const size_t suffix = name.find_last_of("+.");
  if (hidden && suffix != std::string::npos &&
      isdigit(static_cast<uint8_t>(name[suffix + 1])) != 0) {
    name[suffix] = '/';
  }
  return name;
}

}  // namespace tailfin
