// Gets the agent into a running process, and moves it between its levels.
//
// An agent without a thread hears nothing from the daemon. It goes higher, or gives its memory
// back, only when a thread of the process is borrowed to call it.
#pragma once

#include <sys/types.h>

#include <string>

#include "tools/attach/delivery.hpp"
#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

// The newest stream of the process. Its state is EXITED if there is none.
control::Stream FindStream(DaemonClient& daemon, pid_t pid);

// Starts the agent at the level that `options` need. Only those that must hold from the first event
// on take effect; the rest follow through the daemon, which can report what the agent makes of
// them.
void LoadAgent(DaemonClient& daemon, pid_t pid, attach::Delivery& delivery,
               const std::string& options);

// For SET and RESUME. It first raises the agent's level, if `options` need that.
void ChangeSettings(DaemonClient& daemon, pid_t pid, control::Configure::Action action,
                    const std::string& options);

// Ends the recording, and has the agent give back what it can.
void Detach(DaemonClient& daemon, pid_t pid);

}  // namespace tailfin::cli
