// Names as the JVM spells them inside, turned into those that people know.
#pragma once

#include <string>
#include <string_view>

namespace tailfin {

std::string FromModifiedUtf8(std::string_view text);
// With dots.
std::string JavaName(std::string_view internal);
std::string ClassName(std::string_view internal, bool hidden);

}  // namespace tailfin
