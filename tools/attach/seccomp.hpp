// Finds out, before an attach, whether the target's seccomp filters would let the agent run.
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace tailfin::attach {

// What the stub, the loader and the agent need, and the AUDIT_ARCH under which filters see them.
std::span<const int> SystemCallsOfAgent();
uint32_t AuditArchitecture();

// Whether the filter could do worse to this call, whatever its arguments, than make it fail.
bool MayPunish(std::span<const sock_filter> filter, int system_call);

// Why the process's seccomp filters might kill it for what the agent does; nothing if they cannot.
std::optional<std::string> SeccompHazard(pid_t pid);

}  // namespace tailfin::attach
