#pragma once

#include <string>

#include "common/base/command_line/command.hpp"

namespace tailfin::usage {

// A man page for the program and one for each of its commands, such as tailfin-dump.1.
void WriteManual(const Command& program, const std::string& folder);

}  // namespace tailfin::usage
