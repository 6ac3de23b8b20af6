// Begins or changes the recording of one process, at the level that it can take.
#pragma once

#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

struct AttachOptions {
  std::string settings;
  bool outside = false;      // Load nothing into it.
  bool needs_agent = false;  // Fail rather than sample it from outside.
};

// Whether a process that a rule samples from outside should get the agent for these settings.
bool WantsAgent(pid_t pid, const std::string& settings, bool in_any_jvm);

// `known` is its newest stream. True if the process was being recorded already.
bool BeginRecording(DaemonClient& daemon, pid_t pid, const control::Stream& known,
                    const AttachOptions& options);

// For `set` and `trigger`.
void Reconfigure(DaemonClient& daemon, pid_t pid, const std::string& settings);

}  // namespace tailfin::cli
