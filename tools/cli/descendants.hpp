// Finds the processes under `tailfin run` that no agent records, where the daemon does not follow
// the whole tree by itself.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "format/model/time.hpp"
#include "tools/cli/daemon_client.hpp"
#include "tools/cli/program_starts.hpp"

namespace tailfin::cli {

class Descendants {
 public:
  // Before the command starts.
  Descendants(DaemonClient& daemon, std::string settings, std::string skip)
      : daemon_(daemon), settings_(std::move(settings)), skip_(std::move(skip)) {}

  // Has the daemon sample from outside those that it has seen without the agent twice, or says
  // that it cannot.
  // Gives the time until it should look again.
  model::Nanos Look();
  // Names the programs that came and went without a stream in `recorded`.
  void ReportMissed(const control::Reply& recorded);

 private:
  struct Program {
    std::string identity;  // Changes with exec, and with a new process of the same id.
    int looks_without_agent = 0;
    model::Nanos cpu_at_first_look = 0;
    bool is_settled = false;
    bool is_due = false;  // For a look before the next search.
  };

  bool IsSkipped(const std::string& name) const;
  void TakeStarts();
  void FindAll();
  // False once it has ended.
  bool Consider(pid_t pid, Program& program);

  DaemonClient& daemon_;
  std::string settings_;
  std::string skip_;  // The pattern of --skip.
  std::map<pid_t, Program> programs_;
  ProgramStarts starts_;
  // One that went on to run another, as `env` and many scripts do, may have left no stream.
  std::map<pid_t, ProgramStart> last_starts_;
  std::set<pid_t> reported_;
  model::Nanos next_search_ = 0;
};

}  // namespace tailfin::cli
