#pragma once

namespace tailfin::agent {

// How long a call that starts the agent waits, and whether it needs a daemon.
enum class StartMode {
  // Returns with the probes in place, or with recording off until a daemon appears.
  kLaunch,
  // Returns as soon as the daemon has the stream. It is an error if there is none.
  kAttach,
};

}  // namespace tailfin::agent
