// The processes that have been born lately, for finding the early forks of one that says hello.
//
// A program does not wait for the daemon, so it may have forked before the daemon follows it, and a
// server may well have left its parent already. Its forks are among the pids that were given out
// after its own. In a burst, every newcomer would have the same pids looked up again, so each is
// read from /proc only once.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <vector>

namespace tailfin::daemon {

class RecentProcesses {
 public:
  struct Descendant {
    pid_t pid;
    bool has_area;  // It is a fork that has not run another program.
  };

  // `area` is the inode of the process's FaultArea, which its forks map too.
  std::vector<Descendant> FindDescendants(pid_t pid, uint64_t area);
  // Call it about once a second, so that nothing is remembered until a pid is used again.
  void Forget() { known_.clear(); }

 private:
  struct Facts {
    int misses = 0;    // How often it was not there. Once may mean that it was still being born.
    pid_t parent = 0;  // 0 until it has been found.
    std::vector<uint64_t> memories;
  };

  const Facts& Look(pid_t pid);

  std::map<pid_t, Facts> known_;
};

}  // namespace tailfin::daemon
