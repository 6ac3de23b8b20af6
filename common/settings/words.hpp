// Taking typed text apart. The agent uses these too, so they need only the standard library.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace tailfin {

inline constexpr std::string_view kSpaces = " \t\r\n";

inline std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

inline std::string Lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

// The text before and after the first separator. Without one, the second part is empty.
inline std::pair<std::string_view, std::string_view> SplitAt(char separator,
                                                             std::string_view text) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

}  // namespace tailfin
