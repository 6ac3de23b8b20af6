// Finds out through /proc, without touching a process, whether its agent feeds some daemon.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tailfin::cli {

// That daemon's TAILFIN_HOME, which is empty if this user cannot look into the daemon. Nothing if
// no agent records.
std::optional<std::string> FindHomeOfRecorder(pid_t pid);

}  // namespace tailfin::cli
