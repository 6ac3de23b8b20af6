#include "common/process/memory_watch.hpp"

#include <csignal>
#include <map>
#include <mutex>

#include "common/base/clock.hpp"
#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

// A large process takes seconds to die.
bool IsBeingKilled(pid_t pid) {
  const std::string pending = ProcessStatus::Read(pid).Field("ShdPnd");
  return pending.empty() || (strtoull(pending.c_str(), nullptr, 16) >> (SIGKILL - 1) & 1) != 0;
}

struct KillCounts {
  std::optional<uint64_t> own, above;
  int64_t read_at = 0;
};

// Thousands of processes may be in one group, so they share each reading for half a second.
KillCounts ReadKillCounts(const MemoryCgroup& group, bool must_be_fresh) {
  constexpr int64_t kLongestUse = 500'000'000;
  // Never destroyed, since other threads may still look as the program exits.
  static auto& mutex = *new std::mutex;
  static auto& by_folder = *new std::map<std::string, KillCounts>;
  static int64_t pruned_at = 0;
  const std::lock_guard lock(mutex);
  const int64_t now = Clock::Real().SteadyNow();
  if (now - pruned_at > 20 * kLongestUse) {
    pruned_at = now;
    by_folder.clear();
  }
  KillCounts& counts = by_folder[group.folder()];
  if (must_be_fresh || now - counts.read_at > kLongestUse) {
    counts = {group.CountKills(), group.CountKillsAbove(), now};
  }
  return counts;
}

}  // namespace

void MemoryWatch::Look(pid_t pid, std::string_view cgroups, std::string_view mounts) {
  // Version 1 shows a process that is ending in the topmost groups.
  if (cgroups != cgroups_ && !IsBeingKilled(pid)) {
    *this = {};
    cgroups_ = cgroups;
    group_ = MemoryCgroup::Find(cgroups, mounts);
  }
  if (!group_) return;
  const KillCounts kills = ReadKillCounts(*group_, looks_ == 0);
  if ((kills.own != kills_ || kills.above != kills_above_) && IsBeingKilled(pid)) return;
  kills_ = kills.own;
  kills_above_ = kills.above;
  // Now, since the group may be gone by the end. It seldom changes.
  if (looks_++ % 16 == 0) limit_ = group_->ReadLimit();
}

// A runtime removes the group as soon as the container has ended.
bool MemoryWatch::HasRunOut() const {
  if (!group_) return false;
  if (const auto kills = group_->CountKills(); kills && kills_) return kills > kills_;
  return kills_above_ && group_->CountKillsAbove() > kills_above_;
}

}  // namespace tailfin
