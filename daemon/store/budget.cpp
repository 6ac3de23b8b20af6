#include "daemon/store/budget.hpp"

#include <sys/statvfs.h>

#include <algorithm>

#include "common/retention/min_free.hpp"

namespace tailfin::daemon::store {
namespace {

// All zeros if the file system does not answer.
struct statvfs DiskOf(const File& folder) {
  Mutex::AssertMayUseDisk();
  struct statvfs disk {};
  if (fstatvfs(folder.fd(), &disk) != 0) return {};
  return disk;
}

uint64_t CapacityOf(const struct statvfs& disk) { return disk.f_blocks * disk.f_frsize; }

}  // namespace

// ZFS and network file systems name a large unit of transfer, and store small files in less.
uint64_t BlockSizeOf(const File& folder) {
  const uint64_t size = DiskOf(folder).f_frsize;
  return size > 4096 && size <= (64 << 10) ? size : 4096;
}

Budget::Budget(const Site& site, const File& root, const Limits& limits)
    : site_(site), root_(root), capacity_(CapacityOf(DiskOf(root))) {
  SetLimits(limits);
  MeasureRoot();
}

Limits Budget::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

void Budget::SetLimits(const Limits& limits) {
  constexpr uint64_t kLargestReserve = 512 << 10;
  const uint64_t of_disk = capacity_ != 0 ? capacity_ / 256 : kLargestReserve;
  const uint64_t reserve = std::min({kLargestReserve, limits.budget / 64, of_disk});
  const std::lock_guard lock(mutex_);
  grace_ = std::max<uint64_t>(grace_, Allowance());
  limits_ = limits;
  budget_ = limits.budget;
  reserve_size_ = site_.is_durable ? site_.RoomFor(reserve) : 0;
  if (!IsExceeded()) grace_ = 0;
}

void Budget::BeginGraceIfExceeded() {
  const std::lock_guard lock(mutex_);
  if (used_ > budget_) grace_ = used_ + used_ / 4;
}

void Budget::EndGraceUnlessExceeded() {
  const std::lock_guard lock(mutex_);
  if (!IsExceeded()) grace_ = 0;
}

uint64_t Budget::Headroom() const {
  const uint64_t allowance = Allowance();
  return allowance - std::min<uint64_t>(allowance, used_);
}

void Budget::MeasureRoot() { root_room_ = RoomOfFolder(site_, site_.root); }

uint64_t Budget::Shortfall(uint64_t size) const {
  const struct statvfs disk = DiskOf(root_);
  if (disk.f_blocks == 0) return 0;
  // The last block of a file is taken whole.
  const uint64_t wanted =
      limits().min_free.value_or(UsualMinFree(CapacityOf(disk))) + size + disk.f_frsize;
  return wanted - std::min<uint64_t>(wanted, disk.f_bavail * disk.f_frsize);
}

uint64_t Budget::Allowance() const {
  const uint64_t budget = budget_;
  // For what is counted only after it has been written, or never: the growth of a folder, the
  // draft of a small file, and the file system's own index of a large one.
  const uint64_t margin = std::clamp<uint64_t>(budget / 64, 16 << 10, 1 << 20);
  // The repository's own folder never shrinks, and must not stop a daemon that has a lower budget
  // than its predecessors from recording.
  const uint64_t set_aside = margin + reserve_size_ + std::min<uint64_t>(root_room_, budget / 2);
  return budget - std::min(budget, set_aside);
}

}  // namespace tailfin::daemon::store
