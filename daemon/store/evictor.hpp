// Decides what gives way, and removes it: for the budget, for the disk, and for its age.
//
// Each writer frees at most as much as it adds. So a write never waits for a large eviction, such
// as the one after the budget is lowered, which is left to maintenance.
#pragma once

#include <atomic>
#include <optional>

#include "daemon/store/catalog.hpp"
#include "daemon/store/snapshots.hpp"

namespace tailfin::daemon::store {

class Evictor {
 public:
  Evictor(const Site& site, Budget& budget, Catalog& catalog, Snapshots& snapshots)
      : site_(site), budget_(budget), catalog_(catalog), snapshots_(snapshots) {}

  // No function here may be called under a lock of the store, since any stream may have to pay.

  // Reserves `room` in the budget for a small file. It takes only a few steps, for the sake of the
  // control thread.
  Budget::Reservation MakeLittleRoom(uint64_t room);
  // Reserves `room` in the budget, and sees that the disk can take `size` bytes. Gives nothing if
  // the disk is full. If nothing can be evicted, it is the budget that gives way.
  std::optional<Budget::Reservation> MakeRoom(uint64_t room, uint64_t size);

  // Each of these takes a limited number of steps, and gives true if there may be more to do.
  bool EvictExcess();
  bool Expire();

 private:
  // These give the room that they have freed, or nothing if there was nothing to evict.
  std::optional<uint64_t> EvictOne();
  std::optional<uint64_t> EvictFrom(uid_t owner, uint64_t owner_room);
  // Only what is older than `horizon`, if that is given.
  std::optional<uint64_t> EvictOldest(uint64_t id, std::optional<model::Nanos> horizon = {});

  void EvictForBudget(uint64_t room, size_t most_steps);
  bool MayEvictForDisk(uint64_t shortfall);
  uint64_t HistoryRoom() const;

  const Site& site_;
  Budget& budget_;
  Catalog& catalog_;
  Snapshots& snapshots_;
  // The most room that the streams have had. Writers raise it, and MayEvictForDisk loads it. It is
  // an estimate, so a lost update does no harm.
  std::atomic<uint64_t> most_history_{0};
  // A writer sets it when it has evicted for the disk, and EvictExcess clears it when that is done.
  std::atomic<bool> is_short_of_disk_{false};
};

}  // namespace tailfin::daemon::store
