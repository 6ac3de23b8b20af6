// Finds out, before the agent starts, whether seccomp filters would let it run.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace tailfin::attach {

struct SandboxCheck {
  // Why the filters might kill the process for what the agent does; nothing if they cannot.
  std::optional<std::string> hazard;
  // "--checked-filters N --checked-perf-filters M ", for the agent. N is the count of filters if
  // they are harmless for sandbox::kAgentCalls, and M if for perf_event_open as well; else each is
  // 0.
  std::string options;
  // It is a JVM whose filters are not known here. LoadIntoJvm has the agent try its calls there
  // before it does anything else, and N counts on that.
  bool needs_trial = false;
};

// Covers every thread, since the agent's code may run on any.
SandboxCheck CheckSandbox(pid_t pid);

// The options for the children of this process. It costs a fork, but only if there is a filter.
std::string CheckOwnSandbox();

// The hazard in words, for a result of sandbox::TryCalls that does not allow the agent.
std::string DescribePunishment(int call);

}  // namespace tailfin::attach
