// One side's mapping of the memory that layout.hpp describes.
#pragma once

#include <fcntl.h>

#include <string_view>

#include "format/wire/areas.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::wire {

// False under vm.overcommit_memory=2, and also if that setting cannot be read.
inline bool DoesKernelOvercommit() {
  char mode = '2';
  if (const int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC); fd >= 0) {
    [[maybe_unused]] const ssize_t size = read(fd, &mode, 1);
    close(fd);
  }
  return mode != '2';
}

// Finds the parts of the memory, and maps areas as they come into use. One range of addresses has
// the header, the span states and the pool as the file has them, and then the anchor of each area.
// Nothing here takes a lock, and a count from the memory is never trusted.
class Mapping {
 public:
  static constexpr size_t RangeSize(const Geometry& geometry) {
    return geometry.areas[0].offset + kAreaCount * kPageSize;
  }

  // `range` is a shared, writable mapping of RangeSize bytes from the start of the file. The caller
  // unmaps it and the views, also after a failure. Gives false and sets errno on failure.
  bool Adopt(void* range, int descriptor, const Geometry& geometry, MappingPolicy policy) {
    base_ = static_cast<char*>(range);
    geometry_ = geometry;
    policy_ = policy;
    char* const anchors = base_ + geometry.areas[0].offset;
    views_[0].Anchor(anchors, geometry.areas[0].capacity, true);
    for (size_t index = 1; index < kAreaCount; ++index) {
      const auto [offset, capacity] = geometry.areas[index];
      char* const anchor = anchors + index * kPageSize;
      if (mmap(anchor, kPageSize, PROT_NONE, MAP_SHARED | MAP_FIXED, descriptor,
               static_cast<off_t>(offset)) != MAP_FAILED) {
        views_[index].Anchor(anchor, capacity, false);
      }
    }
    return !policy.reserves || ReservePages(base_, anchors + kPageSize - base_);
  }

  // For the producer, once.
  void DescribeInHeader() const {
    header().magic = kMagic;
    header().version = kVersion;
    header().geometry = geometry_;
  }

  const Geometry& geometry() const { return geometry_; }
  Header& header() const { return *reinterpret_cast<Header*>(base_); }
  SpanState& span(size_t index) const {
    return reinterpret_cast<SpanState*>(base_ + geometry_.spans_offset)[index];
  }
  BlockHeader* block(size_t unit) const {
    return reinterpret_cast<BlockHeader*>(base_ + geometry_.pool_offset + unit * kUnitSize);
  }
  size_t pool_size() const { return geometry_.pool_size; }
  size_t span_count() const { return pool_size() / kSpanSize; }

  // For the producer: brings these bytes of an area into use. Gives null and sets errno on failure.
  char* Open(Area area, size_t offset, size_t size) const {
    char* const view = views(area).Map(offset + size, policy_);
    if (view == nullptr) return nullptr;
    const size_t wanted = views(area).ViewSize(offset + size);
    std::atomic<uint64_t>& ready = header().ready[static_cast<size_t>(area)];
    for (uint64_t seen = ready; seen < wanted && !ready.compare_exchange_weak(seen, wanted);) {
    }
    return view + offset;
  }
  // Null unless the producer has opened these bytes. The same bytes always have the same address.
  char* Find(Area area, size_t offset, size_t size) const {
    if (offset + size > header().ready[static_cast<size_t>(area)]) return nullptr;
    char* const view = views(area).Map(offset + size, policy_);
    return view != nullptr ? view + offset : nullptr;
  }
  AreaViews& views(Area area) const { return views_[static_cast<size_t>(area)]; }

  // `area` is kSlots or kVirtualSlots.
  ThreadSlot* OpenSlot(Area area, size_t index) const {
    return reinterpret_cast<ThreadSlot*>(
        Open(area, index * sizeof(ThreadSlot), sizeof(ThreadSlot)));
  }
  ThreadSlot* FindSlot(Area area, size_t index) const {
    return reinterpret_cast<ThreadSlot*>(
        Find(area, index * sizeof(ThreadSlot), sizeof(ThreadSlot)));
  }
  // Visits the slots that are in use: the platform threads' first, and then the virtual threads'.
  template <class Visit>
  void ForEachSlot(const Visit& visit) const {
    const auto visit_area = [&](Area area, size_t used) {
      for (size_t index = 0; index < used; ++index) {
        ThreadSlot* const slot = FindSlot(area, index);
        if (slot == nullptr) return;
        if (slot->thread != 0) visit(*slot);
      }
    };
    visit_area(Area::kSlots, header().slots_used);
    visit_area(Area::kVirtualSlots, header().virtual_slots_used);
  }

  // The daemon is woken once writers have taken this many bytes. That is early enough for most of
  // the pool to stay in reserve, and for the same few pages to be reused while they are in cache.
  uint32_t doorbell_level() const { return std::min<size_t>(pool_size() / 8, 1 << 20); }
  void AddToDoorbell(uint32_t bytes) const {
    const uint32_t before = header().doorbell.fetch_add(bytes, std::memory_order_relaxed);
    if (before < doorbell_level() && before + bytes >= doorbell_level()) {
      syscall(SYS_futex, &header().doorbell, FUTEX_WAKE, 1);
    }
  }

  // Gives the range and every view to `unmap`. Nothing may be used afterwards.
  template <class Unmap>
  void Release(const Unmap& unmap) const {
    for (AreaViews& area : views_) {
      area.KeepIf([&](char* view, size_t size) { return unmap(view, size), false; });
    }
    unmap(base_, RangeSize(geometry_));
  }

 private:
  char* base_ = nullptr;
  Geometry geometry_{};
  MappingPolicy policy_;
  mutable std::array<AreaViews, kAreaCount> views_;
};

}  // namespace tailfin::wire
