// A descriptor that stands for one process, whatever later gets its id, and that becomes readable
// when the process ends.
//
// Linux has these from 5.3 on. Before that, or where a sandbox denies them, it is one end of a pair
// of sockets, and a thread that looks in /proc shuts the other.
#pragma once

#include <sys/types.h>

#include "common/base/file.hpp"

namespace tailfin {

// Closed if there is no such process, or if the id is that of a further thread.
Descriptor OpenPidfd(pid_t pid);
// For a pidfd or any other descriptor.
bool IsReadable(const Descriptor& descriptor, int timeout_milliseconds = 0);
// True until the process has been reaped.
bool HasItsId(const Descriptor& pidfd);
bool HasKernelPidfds();

}  // namespace tailfin
