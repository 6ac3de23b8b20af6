#include "daemon/control/recent_processes.hpp"

#include <algorithm>
#include <set>

#include "common/process/procfs.hpp"
#include "daemon/control/agent_mappings.hpp"

namespace tailfin::daemon {
namespace {

// The pids that have been given out since `pid`, or the last 1,024 of them.
std::vector<pid_t> ListLaterPids(pid_t pid) {
  const std::string load = ReadWholeFile("/proc/loadavg").value_or("");
  const auto last = static_cast<pid_t>(strtol(load.c_str() + load.rfind(' ') + 1, nullptr, 10));
  std::vector<pid_t> pids;
  for (pid_t next = std::max(last < pid ? 1 : pid, last - 1024) + 1; next <= last; ++next)
    pids.push_back(next);
  return pids;
}

std::vector<uint64_t> ListMemoryInodes(pid_t pid) {
  std::vector<uint64_t> inodes;
  for (const symbols::Mapping& mapping : FindMemories(pid, "")) inodes.push_back(mapping.inode);
  return inodes;
}

}  // namespace

const RecentProcesses::Facts& RecentProcesses::Look(pid_t pid) {
  Facts& facts = known_[pid];
  if (facts.parent != 0 || facts.misses == 2) return facts;
  // A thread's id gives no pidfd.
  const auto stat = OpenPidfd(pid) ? ProcessStat::Read(pid) : std::nullopt;
  if (!stat || stat->state() == 'Z' || stat->parent() == 0) {
    ++facts.misses;
  } else {
    facts = {0, stat->parent(), ListMemoryInodes(pid)};
  }
  return facts;
}

std::vector<RecentProcesses::Descendant> RecentProcesses::FindDescendants(pid_t pid,
                                                                          uint64_t area) {
  std::vector<Descendant> descendants;
  std::set<pid_t> family{pid};
  for (const pid_t later : ListLaterPids(pid)) {
    const Facts& facts = Look(later);
    if (std::ranges::count(facts.memories, area) == 0 && !family.contains(facts.parent)) continue;
    family.insert(later);
    // It may have run another program since it was looked up.
    descendants.push_back({later, std::ranges::count(ListMemoryInodes(later), area) != 0});
  }
  return descendants;
}

}  // namespace tailfin::daemon
