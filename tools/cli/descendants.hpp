// Finds the processes under `tailfin run` that did not load the agent.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "tools/cli/daemon_client.hpp"

namespace tailfin::cli {

class Descendants {
 public:
  Descendants(DaemonClient& daemon, std::string settings)
      : daemon_(daemon), settings_(std::move(settings)) {}

  // Has the daemon sample from outside those that it has seen without the agent twice, or says
  // that it cannot.
  void Look();

 private:
  struct Program {
    std::string identity;  // Changes with exec, and with a new process of the same id.
    int looks_without_agent = 0;
    bool is_settled = false;
  };

  void Consider(pid_t pid, Program& program);

  DaemonClient& daemon_;
  std::string settings_;
  std::map<pid_t, Program> programs_;
};

}  // namespace tailfin::cli
