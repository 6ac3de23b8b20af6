// Counts the room that the repository takes, as `du` would, and compares it with the limits and
// with what the disk has left. It evicts nothing itself.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

#include "daemon/store/files.hpp"
#include "daemon/store/limits.hpp"
#include "daemon/store/lock.hpp"

namespace tailfin::daemon::store {

class Budget {
 public:
  // Room that is counted for as long as this lives: before a write, or until a file has gone.
  class Reservation {
   public:
    Reservation(Budget& budget, uint64_t room) : budget_(budget), room_(room) {
      budget.Recount(0, room);
    }
    Reservation(Reservation&& other) noexcept
        : budget_(other.budget_), room_(std::exchange(other.room_, 0)) {}
    ~Reservation() { budget_.Recount(room_, 0); }

   private:
    Budget& budget_;
    uint64_t room_;
  };

  // `root` is the repository's open folder. It and `site` outlive the budget.
  Budget(const Site& site, const File& root, const Limits& limits);

  Limits limits() const;
  void SetLimits(const Limits& limits);

  // Something that took `before` now takes `after`.
  void Recount(uint64_t before, uint64_t after) { used_ += after - before; }
  // By streams, snapshots and reservations.
  uint64_t used() const { return used_; }
  // How much more they may take.
  uint64_t Headroom() const;
  bool IsExceeded() const { return used_ > Allowance(); }
  // Removing a file can take milliseconds, so getting down to a lower budget can take minutes. That
  // time is a grace, in which writers need not evict as long as they stay within what held before.
  bool IsExceededForWriters() const { return used_ > std::max<uint64_t>(Allowance(), grace_); }
  // For a repository that was written under a budget that is no longer known.
  void BeginGraceIfExceeded();
  void EndGraceUnlessExceeded();
  // The size that the file `reserve` should have. The budget sets that much aside.
  uint64_t ReserveSize() const { return reserve_size_; }
  // After a folder has been added to the repository's own.
  void MeasureRoot();

  // How much the disk lacks to take `size` more bytes, and still leave `--min-free` to others.
  uint64_t Shortfall(uint64_t size) const;

 private:
  uint64_t Allowance() const;

  const Site& site_;
  const File& root_;
  const uint64_t capacity_;  // Of the disk; 0 if it does not say.
  mutable Mutex mutex_{LockRank::kShared};
  Limits limits_;
  // Each of these stands alone and guards no data. Recount adds to `used_`, SetLimits and
  // MeasureRoot store the others, and IsExceeded loads them all.
  std::atomic<uint64_t> used_{0};
  std::atomic<uint64_t> budget_{0};
  std::atomic<uint64_t> reserve_size_{0};
  std::atomic<uint64_t> root_room_{0};
  std::atomic<uint64_t> grace_{0};  // Stored under the lock.
};

// The unit in which the file system of this folder hands out room.
uint64_t BlockSizeOf(const File& folder);

}  // namespace tailfin::daemon::store
