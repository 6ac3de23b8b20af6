// What /proc shows of an agent that holds no descriptor.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/process/symbols/process_memory.hpp"

namespace tailfin::daemon {

// False only if its mappings can be read and none is of that memfd, as after an exec.
bool MayMapMemory(pid_t pid, uint64_t inode);
// The mappings of memfds whose names begin so, from their start.
std::vector<symbols::Mapping> FindMemories(pid_t pid, const std::string& name);

// It takes CAP_CHECKPOINT_RESTORE or CAP_SYS_ADMIN, even for a process of one's own.
bool CanReopenMappings();
Descriptor ReopenMapping(pid_t pid, const symbols::Mapping& mapping);

// Whether the file is the memory of an agent whose layout came before ours. A newer one is only
// refused, and so keeps its events for the daemon that knows it.
bool IsOfOlderVersion(const Descriptor& memory);

// As the process was started; nothing if it was not set, or may not be read.
std::optional<std::string> ReadVariable(pid_t pid, const std::string& name);

}  // namespace tailfin::daemon
