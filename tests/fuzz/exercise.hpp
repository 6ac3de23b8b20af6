#pragma once

#include <string_view>

#include "format/tfin/reader.hpp"

namespace tailfin::testing {

// Reads `bytes` into one of the writers, chosen by the content. Aborts if the .tfin writer makes
// something that does not read back whole.
void Exercise(decltype(&tfin::Read) read, std::string_view bytes);

}  // namespace tailfin::testing
