#include "common/base/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/nowide/utf/convert.hpp>

namespace tailfin {

std::string ValidUtf8(std::string_view bytes) {
  return boost::nowide::utf::convert_string<char>(bytes.data(), bytes.data() + bytes.size());
}

std::string Utf8(std::u16string_view units) {
  return boost::nowide::utf::convert_string<char>(units.data(), units.data() + units.size());
}

std::string Printable(std::string_view bytes) {
  if (std::ranges::all_of(bytes, [](char byte) { return byte >= ' ' && byte <= '~'; }))
    return std::string(bytes);
  const std::string valid = ValidUtf8(bytes);
  std::string text;
  text.reserve(valid.size());
  for (size_t at = 0; at < valid.size(); ++at) {
    const auto byte = static_cast<uint8_t>(valid[at]);
    if (byte == '\n') {
      text += "\\n";
    } else if (byte == '\t') {
      text += "\\t";
    } else if (byte < 0x20 || byte == 0x7f) {
      text += fmt::format("\\x{:02x}", byte);
    } else if (byte == 0xc2 && static_cast<uint8_t>(valid[at + 1]) < 0xa0) {
      text += fmt::format("\\x{:02x}", static_cast<uint8_t>(valid[++at]));  // U+0080 to U+009F.
    } else {
      text += valid[at];
    }
  }
  return text;
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.1f} {}", value, kUnits.at(unit));
}

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : noun.ends_with('s') ? "es" : "s");
}

}  // namespace tailfin
