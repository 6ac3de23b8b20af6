#pragma once

namespace tailfin::daemon {

// Each agent that waits to be heard has a descriptor in flight. The kernel counts those for the
// whole user, and once they pass a sender's RLIMIT_NOFILE, usually 1,024, it refuses to pass that
// sender's. So a daemon that has stalled must turn agents away well before that.
inline constexpr int kAgentBacklog = 256;

}  // namespace tailfin::daemon
