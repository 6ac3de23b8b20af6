// The parts of the shared memory that lie behind the pool. Each is a hole in the file until its
// feature uses it, and neither side maps a hole.
//
// Both sides close the file's descriptor, and an area must still grow, even in a signal handler. So
// each keeps one page of every area mapped, its anchor. mremap with an old size of 0 makes another
// mapping of the file from there, of any length. Such a view begins with the area's first byte, and
// is twice as long as the view before. Older views stay, so no pointer ever goes stale.
#pragma once

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>

#include "common/settings/address_space.hpp"

namespace tailfin::wire {

inline constexpr size_t kPageSize = kLargestPage;
constexpr size_t RoundUpToPage(size_t size) { return (size + kPageSize - 1) & ~(kPageSize - 1); }

// In the order of the file.
enum class Area : uint32_t {
  kSlots,
  kCalls,
  kVirtualSlots,
  kJavaObjects,
  kNativeObjects,
  kProfile,
};
inline constexpr size_t kAreaCount = 6;

// Where the kernel does not overcommit, it answers a first touch that it cannot back with SIGBUS.
// This has the pages allocated now, and fails instead.
inline bool ReservePages(char* memory, size_t size) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack.
  if (madvise(memory, size, kPopulateWrite) == 0) return true;
  // Linux before 5.14 lacks that advice. Waking a shared futex also allocates the page under it.
  bool is_reserved = errno == EINVAL;
  for (size_t at = 0; is_reserved && at < size; at += kSmallestPage) {
    is_reserved = syscall(SYS_futex, memory + at, FUTEX_WAKE, 0) >= 0;
  }
  if (!is_reserved) errno = ENOMEM;
  return is_reserved;
}

// How one side wants its mappings made.
struct MappingPolicy {
  bool reserves = false;                            // Whether each view gets ReservePages.
  void (*note)(void* view, size_t size) = nullptr;  // If not null, it is told of each view.
};

// One side's views of one area. It takes no lock.
class AreaViews {
 public:
  // An anchor that can be written serves as the first view.
  void Anchor(char* anchor, size_t capacity, bool is_writable) {
    anchor_ = anchor;
    capacity_ = capacity;
    if (is_writable) views_[0] = anchor;
  }

  // The size of the view that Map gives for these bytes.
  size_t ViewSize(size_t bytes) const { return SizeAt(LevelOf(bytes)); }

  // The shortest view that has the area's first `bytes`. Gives null and sets errno on failure.
  char* Map(size_t bytes, const MappingPolicy& policy) {
    if (bytes > capacity_) return errno = EFBIG, nullptr;
    std::atomic<char*>& place = views_[LevelOf(bytes)];
    char* known = place.load(std::memory_order_acquire);
    if (known != nullptr) return known;
    const size_t size = ViewSize(bytes);
    char* const view = static_cast<char*>(mremap(anchor_, 0, size, MREMAP_MAYMOVE));
    if (view == MAP_FAILED) return nullptr;
    if (mprotect(view, size, PROT_READ | PROT_WRITE) != 0 ||
        (policy.reserves && !ReservePages(view, size)) ||
        !place.compare_exchange_strong(known, view)) {
      munmap(view, size);
      return known;
    }
    if (policy.note != nullptr) policy.note(view, size);
    return view;
  }

  // Passes the address and size of each view but the anchor. Those for which `keeps` gives false
  // are forgotten.
  template <class Keeps>
  void KeepIf(const Keeps& keeps) {
    for (size_t level = 0; level < views_.size(); ++level) {
      char* const view = views_[level];
      if (view != nullptr && view != anchor_ && !keeps(view, SizeAt(level)))
        views_[level] = nullptr;
    }
  }

  static constexpr size_t kLevels = 16;
  static constexpr size_t kMostBytes = kPageSize << (kLevels - 1);

 private:
  static size_t LevelOf(size_t bytes) {
    return std::bit_width((std::max<size_t>(bytes, 1) - 1) / kPageSize);
  }
  size_t SizeAt(size_t level) const { return std::min(kPageSize << level, capacity_); }

  char* anchor_ = nullptr;
  size_t capacity_ = 0;
  // Each is set once. The exchange in Map releases the view to the load there.
  std::array<std::atomic<char*>, kLevels> views_{};
};

}  // namespace tailfin::wire
