// Recorded text is any bytes. These make it fit for where it goes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tailfin {

// With U+FFFD in the place of what is not UTF-8.
std::string ValidUtf8(std::string_view bytes);
std::string Utf8(std::u16string_view units);

// Valid UTF-8 on one line that cannot steer a terminal: control characters become `\n` or `\x1b`.
std::string Printable(std::string_view bytes);

// "512 B", "1.5 MiB"
std::string FormatBytes(uint64_t bytes);
// "1 chunk", "3 chunks"
std::string Counted(uint64_t count, std::string_view noun);

}  // namespace tailfin
