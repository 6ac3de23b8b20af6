// A file of settings, whose values are spelled as on a command line.
#pragma once

#include <toml++/toml.h>

#include <string>
#include <string_view>

namespace tailfin {

// `example` is a right line, for the message about a wrong one.
toml::table ReadTomlFile(const std::string& path, std::string_view example);

// A list has commas.
std::string TextOf(const toml::node& node, bool may_be_list = true);

// Throws an Error that names the line.
[[noreturn]] void Refuse(const toml::source_region& where, const std::string& why);

}  // namespace tailfin
