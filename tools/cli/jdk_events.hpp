// --jdk-events for a JVM that has no agent to start and stop its recorder.
#pragma once

#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

// DaemonClient::Configure, and what that means for the recorder of a JVM that has no agent.
void ConfigureWithJfr(DaemonClient& daemon, pid_t pid, control::Configure::Action action,
                      const std::string& options = "");

// Makes the path of a .jfc file absolute, since the JVM may have another working folder.
std::string ResolveJfcPath(const std::string& value);

}  // namespace tailfin::cli
