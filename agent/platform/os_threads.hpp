// The process's threads as the kernel sees them, and the agent's own among them.
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/platform/next_function.hpp"

namespace tailfin::agent {

// The agent's second thread, in a JVM.
inline constexpr char kWorkerThreadName[] = "tailfin-worker";

constinit inline NextFunction<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)>
    next_pthread_create{"pthread_create"};

// Starts a joinable thread with a small stack, without passing the agent's own hook. Gives 0 or an
// error number.
int StartOwnThread(pthread_t& thread, void* (*routine)(void*), void* argument);
// An agent's thread calls this first. It then takes no signal but glibc's own, and no sample.
void BecomeOwnThread(const char* name);
bool IsOwnThread();

bool HasOnlyEverHadOneThread();
// Registers the process for the expedited membarrier, which the daemon sends at each new epoch.
bool RegisterForBarrier();

// Gives the text of a file of /proc, or nothing. On a thread of the host it uses one of the host's
// descriptors for a moment.
std::string ReadProcFile(const char* path);

// Both include the calling thread, and a main thread that has ended.
std::vector<pid_t> ListThreads();
size_t CountThreads();  // Far cheaper.
// Leaves the calling thread out.
std::vector<pid_t> ListOtherThreads();
// Waits, for up to a second, until no other thread is in a handler of that signal.
void AwaitReturnFromHandlers(int signal);
// Empty once the thread has ended.
std::string OsNameOf(pid_t thread);
// The status with which the main thread has ended, while others go on.
std::optional<int> ExitStatusOfMainThread();

}  // namespace tailfin::agent
