// What /proc tells of this process's threads. On the link thread, whose descriptors are private.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace tailfin::agent {

// The agent's second thread, in a JVM.
inline constexpr char kWorkerThreadName[] = "tailfin-worker";

// All but the calling one.
std::vector<pid_t> ListOtherThreads();
// As many, for a fraction of the cost.
size_t CountOtherThreads();
// Empty once the thread has ended.
std::string OsNameOf(pid_t thread);
// Whether the signal has been raised on the thread and waits there, blocked.
bool IsHeldBack(pid_t thread, int signal);

}  // namespace tailfin::agent
