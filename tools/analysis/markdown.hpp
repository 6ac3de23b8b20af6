#pragma once

#include <string>
#include <string_view>

#include "common/base/text.hpp"

namespace tailfin::analysis {

// Nothing in a code span is markup, a link or a mention.
inline std::string CodeSpan(std::string_view bytes, bool in_table) {
  // GitHub refuses a comment of over 65,536 characters, and a C++ name can be longer than that.
  constexpr size_t kLongestName = 300;
  std::string text = Printable(bytes.substr(0, kLongestName));
  if (bytes.size() > kLongestName) text += "…";
  std::string fence = "`";
  while (text.find(fence) != std::string::npos) fence += '`';
  const char* const padding = fence.size() > 1 || text.empty() ? " " : "";
  std::string span = fence + padding;
  for (const char c : text) span += c == '|' && in_table ? "\\|" : std::string(1, c);
  return span + padding + fence;
}

}  // namespace tailfin::analysis
