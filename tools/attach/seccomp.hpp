#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <optional>
#include <span>
#include <string>

namespace tailfin::attach {

// Whether the filter could do worse to this call, whatever its arguments, than make it fail.
bool MayPunish(std::span<const sock_filter> filter, int system_call);

// Why the process's seccomp filters might kill it for what the agent does; nothing if they cannot.
std::optional<std::string> SeccompHazard(pid_t pid);

}  // namespace tailfin::attach
