// Finds out whether the agent's memory would count against a limit that a process needs itself.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tailfin::attach {

// Why the agent's memory could harm the process of this thread; nothing if it cannot.
std::optional<std::string> MemoryHazard(pid_t thread);

}  // namespace tailfin::attach
