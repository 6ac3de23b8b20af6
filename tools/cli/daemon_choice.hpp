// A user's own daemon may run beside the host-wide one. A command about a process goes to the one
// that has it.
#pragma once

#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

// To the daemon with the latest recording of the process, or else the usual one.
DaemonClient ConnectToHolderOf(pid_t pid);
// To the daemon that records it at this moment, or else the usual one.
DaemonClient ConnectToRecorderOf(pid_t pid);
// Whether a daemon that these would choose records it at this moment. It starts none.
bool IsRecordedWithinReach(pid_t pid);

}  // namespace tailfin::cli
