// Tells whether a process was killed for want of memory. The kernel only counts such kills for each
// cgroup, so it goes by a SIGKILL and a rise in that count since the process was last seen well.
#pragma once

#include "common/process/cgroup.hpp"

namespace tailfin {

inline constexpr std::string_view kOutOfMemoryEventName = "tailfin.OutOfMemoryKill";

class MemoryWatch {
 public:
  // About once a second, with the text of /proc/PID/cgroup and /proc/self/mountinfo.
  void Look(pid_t pid, std::string_view cgroups, std::string_view mounts);
  // Once it has died of SIGKILL.
  bool HasRunOut() const;

  std::string cgroup() const { return group_ ? group_->path() : ""; }
  uint64_t limit() const { return limit_; }

 private:
  std::optional<MemoryCgroup> group_;
  std::string cgroups_;
  std::optional<uint64_t> kills_, kills_above_;
  uint64_t limit_ = 0;
  int looks_ = 0;
};

}  // namespace tailfin
