#pragma once

#include <sys/types.h>

#include <optional>

#include "common/base/file.hpp"

namespace tailfin {

// How a process that is not our child has ended, as waitpid would give it. Nothing if the kernel no
// longer says.
std::optional<int> FindWaitStatus(pid_t pid, const Descriptor& pidfd);

}  // namespace tailfin
