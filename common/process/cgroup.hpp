// What a process's control groups tell: its container, and whether memory ran out there.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tailfin {

// The text of /proc/PID/cgroup; empty if the process has ended.
std::string ReadCgroups(pid_t pid);

// The id or name that a container runtime has put in one of the paths; empty if there is none.
std::string FindContainerId(std::string_view cgroups);

// The group that accounts for a process's memory, in either version of the interface.
class MemoryCgroup {
 public:
  // `mounts` is the text of /proc/self/mountinfo. Nothing unless one of them shows the group.
  static std::optional<MemoryCgroup> Find(std::string_view cgroups, std::string_view mounts);

  const std::string& path() const { return path_; }
  const std::string& folder() const { return folder_; }
  // How many of its processes the kernel has killed for memory; nothing once it is removed.
  std::optional<uint64_t> CountKills() const;
  // The same for the group above with all below that, which only version 2 counts.
  std::optional<uint64_t> CountKillsAbove() const;
  // In bytes: the least of its own and of those above it; 0 if there is none.
  uint64_t ReadLimit() const;

 private:
  std::string path_;
  std::string mount_;
  std::string folder_;
  bool is_version_2_ = false;
};

}  // namespace tailfin
