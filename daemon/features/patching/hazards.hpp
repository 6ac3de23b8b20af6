// The functions that must be left alone whatever their code looks like. Each answer follows "it".
#pragma once

#include <string_view>

namespace tailfin::patching {

bool IsLibc(std::string_view file_name);
bool IsLoader(std::string_view file_name);
bool IsUnwinder(std::string_view file_name);

// Empty if there is no objection.
std::string_view HazardOf(std::string_view file_name, std::string_view symbol);

// Whether the function acts on behalf of the module to which it will return.
bool AsksWhoCalls(std::string_view symbol);

}  // namespace tailfin::patching
