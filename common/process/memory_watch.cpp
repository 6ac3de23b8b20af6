#include "common/process/memory_watch.hpp"

#include <csignal>

#include "common/process/procfs.hpp"

namespace tailfin {
namespace {

// A large process takes seconds to die.
bool IsBeingKilled(pid_t pid) {
  const std::string pending = ProcessStatus::Read(pid).Field("ShdPnd");
  return pending.empty() || (strtoull(pending.c_str(), nullptr, 16) >> (SIGKILL - 1) & 1) != 0;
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
  const std::optional<uint64_t> kills = group_->CountKills();
  const std::optional<uint64_t> kills_above = group_->CountKillsAbove();
  if ((kills != kills_ || kills_above != kills_above_) && IsBeingKilled(pid)) return;
  kills_ = kills;
  kills_above_ = kills_above;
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
