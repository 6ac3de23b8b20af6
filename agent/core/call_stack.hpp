// A thread's stack of open calls, which lies in shared memory (wire::OpenCall), and the memory and
// slots that such stacks take. Nothing here locks or uses the heap.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <string_view>

#include "agent/platform/free_list.hpp"
#include "agent/platform/growing.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::agent {

struct VirtualThread {
  uint64_t id = 0;             // The Java id; 0 means the calling platform thread.
  std::string_view name = {};  // Read only if the thread has no open call yet.
};

// Only its own thread touches it.
struct CallStack {
  wire::ThreadSlot* slot = nullptr;
  wire::OpenCall* frames = nullptr;  // Null until the first call.
  // Below this depth a frame needs no more than to be stored: there is room, no frame has text,
  // and no call has been left off.
  uint32_t quick_depth = 0;
  uint32_t size = 0;      // Of the area, in bytes.
  wire::Epoch epoch = 0;  // In which the thread was last announced.
  uint32_t within = 0;    // Open calls of --within methods.
  uint32_t left_off = 0;  // Calls without a cookie that found no room, and whose exits are to come.
  uint32_t offset = 0;    // Of the area, in the call arena.
  uint32_t entry = 0;     // A virtual thread's, among those of CallStacks.

  uint32_t depth() const { return slot->depth.load(std::memory_order_relaxed); }
  uint32_t TextBelow(uint32_t index) const { return index == 0 ? 0 : frames[index - 1].text_end; }
  char* TextEnd() const { return reinterpret_cast<char*>(frames) + size; }
  std::string_view TextOf(uint32_t index) const {
    return {TextEnd() - frames[index].text_end, frames[index].text_end - TextBelow(index)};
  }
  void SetDepth(uint32_t new_depth) {
    slot->depth.store(new_depth, std::memory_order_release);
    quick_depth = TextBelow(new_depth) != 0 || left_off != 0 ? 0 : size / sizeof(wire::OpenCall);
  }
};

// One for each stream.
class CallStacks {
 public:
  explicit CallStacks(const wire::Mapping& layout) : layout_(layout) {}
  // Gives the private tables back. Nobody may be using them.
  void Unmap();

  // Makes room for one more frame with this much text. False if there is none.
  bool Reserve(CallStack& calls, size_t text_size);
  // Empties the stack and gives its area back.
  void Release(CallStack& calls);

  // A virtual thread has a slot while it has open calls or a request context.
  CallStack* FindVirtual(uint64_t id);
  CallStack* AddVirtual(uint64_t id);  // Null if all are taken.
  void RemoveVirtual(CallStack& calls);
  uint32_t virtual_count() const { return virtual_count_.load(std::memory_order_relaxed); }

 private:
  static constexpr size_t kWays = 8;
  static constexpr size_t kIndexSize = 2 * wire::kMaxVirtualThreads;
  // An id and an entry of `stacks_` in each word. Only a thread itself adds and removes its word.
  using Index = std::array<std::atomic<uint64_t>, kIndexSize + kWays>;
  struct VirtualStack {
    CallStack calls;
    std::atomic<uint32_t> next_free;
  };

  std::span<std::atomic<uint64_t>> PlacesOf(uint64_t id);
  uint32_t TakeVirtualEntry();
  char* TakeArea(size_t size, uint32_t& offset);
  void GiveBack(const CallStack& calls);

  const wire::Mapping& layout_;
  Lazy<Index> index_;
  GrowingArray<VirtualStack, 64, wire::kMaxVirtualThreads + 1> stacks_;
  // The links of `free_areas_`, by an area's place in the arena.
  GrowingArray<std::atomic<uint32_t>, 1024, wire::kCallArenaSize / wire::kLeastCallArea + 1>
      next_area_;
  std::array<FreeList, 32> free_areas_;  // By the logarithm of their size.
  std::atomic<size_t> arena_used_{0};    // Only hands out ranges, so it has no partner.
  FreeList free_stacks_;
  std::atomic<uint32_t> virtual_count_{0};  // A thread needs to see only its own change.
};

}  // namespace tailfin::agent
