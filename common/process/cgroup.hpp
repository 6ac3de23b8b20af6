// What a process's control groups tell: its container, and whether memory ran out there.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tailfin {

// The text of /proc/PID/cgroup; empty if the process has ended.
std::string ReadCgroups(pid_t pid);

// The paths in that text, each once. The root says nothing, and is left out.
std::vector<std::string> ListCgroupPaths(std::string_view cgroups);

// The id or name that a container runtime has put in one of the paths; empty if there is none.
std::string FindContainerId(std::string_view cgroups);

// Where the files of one controller's group are, in either version of the interface.
struct CgroupPlace {
  // `mounts` is the text of /proc/self/mountinfo. Nothing unless one of them shows the group. The
  // empty controller stands for version 2 itself.
  static std::optional<CgroupPlace> Find(std::string_view controller, std::string_view cgroups,
                                         std::string_view mounts);
  // Its own folder, and each above it that can be seen.
  std::vector<std::string> Lineage() const;

  std::string path;
  std::string mount = {};
  std::string folder = {};
  bool is_version_2 = false;
};

// The number after `key` at the start of a line, as in "oom_kill 3".
std::optional<uint64_t> FindCount(const std::string& lines, std::string_view key);

// The group that accounts for a process's memory, in either version of the interface.
class MemoryCgroup {
 public:
  static std::optional<MemoryCgroup> Find(std::string_view cgroups, std::string_view mounts);

  const std::string& path() const { return place_.path; }
  const std::string& folder() const { return place_.folder; }
  // How many of its processes the kernel has killed for memory; nothing once it is removed.
  std::optional<uint64_t> CountKills() const;
  // The same for the group above with all below that, which only version 2 counts.
  std::optional<uint64_t> CountKillsAbove() const;
  // In bytes: the least of its own and of those above it; 0 if there is none.
  uint64_t ReadLimit() const;
  // In bytes, with the cache of files.
  uint64_t ReadUse() const;

 private:
  explicit MemoryCgroup(CgroupPlace place) : place_(std::move(place)) {}

  CgroupPlace place_;
};

}  // namespace tailfin
