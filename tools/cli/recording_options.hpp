// Options that the recording verbs share.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "format/base/command_line.hpp"

namespace tailfin::cli {

// Checks each setting that is given, and appends it to `text` as the agent will read it.
void DeclareSettings(Options& options, std::string& text);
// The same with the daemon's folder, for an agent that has yet to find it.
std::string WithHome(const std::string& settings, const std::string& home);

// The number in "s12".
std::optional<uint64_t> ParseSnapshotId(const std::string& typed);
pid_t ParsePid(const std::string& typed);
void DeclarePid(Options& options, pid_t& pid, bool required = true);

}  // namespace tailfin::cli
