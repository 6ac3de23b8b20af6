// Loads a library into a running JVM through HotSpot's attach protocol, with no JDK tool.
#pragma once

#include <sys/types.h>

#include <string>

namespace tailfin::attach {

// Also true for a Java launcher that has yet to load its VM, and for OpenJ9.
bool IsJvm(pid_t pid);

// Returns once the library's Agent_OnAttach has returned 0; waits for a JVM that is still starting.
// The JVM resolves `library_path`, and takes at most 1,024 bytes of it and of `options`.
void LoadIntoJvm(pid_t pid, const std::string& library_path, const std::string& options);

}  // namespace tailfin::attach
