#pragma once

#include <cstdint>
#include <string>

namespace tailfin::symbols {

enum class Language : uint8_t { kNative, kPython, kGo, kJavaScript };

// A frame as the source code has it.
struct SourceFrame {
  std::string function;
  std::string file = {};
  int32_t line = -1;
  Language language = Language::kNative;
  bool operator==(const SourceFrame&) const = default;
};

}  // namespace tailfin::symbols
