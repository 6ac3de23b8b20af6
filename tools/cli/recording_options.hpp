// Options that the recording verbs share.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "common/base/command_line/command_line.hpp"

namespace tailfin::cli {

// Checks each setting that is given, and appends it to `text` as the agent will read it.
void DeclareSettings(Options& options, std::string& text);
// The same with the daemon's folder, for an agent that has yet to find it.
std::string WithHome(const std::string& settings, const std::string& home);

// For `tailfin run ...`, puts `--` before the command, so that its options stay its own, and joins
// each switch to a value: the parser would take a lone value for the command, and let a switch
// without one swallow the `--`.
void MarkCommandOfRun(std::vector<std::string>& words);

// The number in "s12".
std::optional<uint64_t> ParseSnapshotId(const std::string& typed);
pid_t ParsePid(const std::string& typed);
void DeclarePid(Options& options, pid_t& pid, bool required = true);

}  // namespace tailfin::cli
