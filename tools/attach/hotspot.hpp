// Loads a library into a running JVM through HotSpot's attach protocol, with no JDK tool.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "tools/attach/errors.hpp"

namespace tailfin::attach {

// Also true for a Java launcher that has yet to load its VM, and for OpenJ9.
bool IsJvm(pid_t pid);

// Says so if the JVM has the agent of an earlier release, beside which no other may be loaded.
std::optional<std::string> FindEarlierAgentInJvm(pid_t pid);

// The JVM takes commands, but no agent.
class AgentsDisabled : public NoSafePoint {
 public:
  using NoSafePoint::NoSafePoint;
};

// Returns once the library's Agent_OnAttach has returned 0; waits for a JVM that is still starting.
// The JVM resolves `library_path`, and takes at most 1,024 bytes of it and of `options`.
// Throws NoSafePoint if the JVM can take no agent for as long as it runs.
void LoadIntoJvm(pid_t pid, const std::string& library_path, const std::string& options);

// Throws what would keep LoadIntoJvm from working, as far as that shows without touching the JVM.
void CheckJvm(pid_t pid);

// Runs a command as jcmd would, and gives its output.
std::string RunJvmCommand(pid_t pid, const std::string& command);

}  // namespace tailfin::attach
