// Tells what kind of thing a blocked thread waits for.
#pragma once

#include "common/process/blocked_call.hpp"
#include "common/process/hotspot/java_stack.hpp"
#include "format/model/thread_time.hpp"

namespace tailfin::daemon {

// `state` is the thread's letter in /proc.
model::WaitReason ReasonOfCall(pid_t pid, pid_t thread, char state, const BlockedCall& call);
// For a process that may not be traced: by the kernel's function in which the thread sleeps.
model::WaitReason ReasonOfWaitChannel(char state, std::string_view function);
// To the kernel, most of Java's waits are one and the same. `of_call` is what it has told.
model::WaitReason ReasonOfJavaFrames(const hotspot::JavaStack& stack, model::WaitReason of_call);
// Whether the thread has left Java code for the JVM or the JDK, and not for a library of its own.
bool WaitsInJdk(const hotspot::JavaStack& stack);

}  // namespace tailfin::daemon
