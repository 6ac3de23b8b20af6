// Finds out, before an attach, whether the target's seccomp filters would let the agent run.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tailfin::attach {

// Why the process's seccomp filters might kill it for what the agent does; nothing if they cannot.
std::optional<std::string> SeccompHazard(pid_t pid);

}  // namespace tailfin::attach
