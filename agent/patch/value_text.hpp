// Arguments, results and exceptions as text. Nothing here allocates or runs the host's code.
#pragma once

#include <unwind.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tailfin::agent {

using ValueText = std::array<char, 24>;
// `kind` is a wire::ValueKind. The result's data is null for kNoValue.
std::string_view FormatValue(uint64_t value, char kind, ValueText& text);

using TypeText = std::array<char, 256>;
std::string_view NameOfThrown(const _Unwind_Exception& exception, TypeText& text);

}  // namespace tailfin::agent
