// Whose a process is, by the kernel's rules.
#pragma once

#include <sys/types.h>

#include <optional>

namespace tailfin {

// Who made the outermost user namespace between ours and the process, as for a rootless container.
std::optional<uid_t> NamespaceOwner(pid_t pid);

// That, or in our own namespace its effective user. Nothing if it has gone.
std::optional<uid_t> OwnerOf(pid_t pid);

// Whether the kernel would let this user read the process's memory. It does not for a set-id
// program, nor for one that has changed its user or asked for privacy.
bool MayInspect(uid_t user, pid_t pid);

}  // namespace tailfin
