// Options that the recording verbs share.
#pragma once

#include <sys/types.h>

#include <string>

#include "format/base/command_line.hpp"

namespace tailfin::cli {

// Checks each setting that is given, and appends it to `text` as the agent will read it.
void DeclareSettings(Options& options, std::string& text);
// The same with the daemon's folder, for an agent that has yet to find it.
std::string WithHome(const std::string& settings, const std::string& home);

void DeclarePid(Options& options, pid_t& pid, bool required = true);

}  // namespace tailfin::cli
