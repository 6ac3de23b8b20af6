#pragma once

#include <span>
#include <string>

#include "common/base/command_line/command.hpp"

namespace tailfin::usage {

// The answer to the scripts in packaging/completion. `words` follow the program's name, and the
// last is being typed; of `--option=value`, only the value is completed.
//
// The first line says what the shell should offer itself: `nothing`, `files`, `folders`, or
// `command N` if a command line begins at words[N]. Each other line is a word, a tab and its help.
std::string Complete(const Command& program, std::span<const std::string> words);

}  // namespace tailfin::usage
