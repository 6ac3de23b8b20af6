// The sampled blocks of native memory that have not been freed, by address.
//
// An address belongs to one set of eight places, which are also entries of the live table. A byte
// for each set says which places are taken, so most calls of free read one byte of a small array.
// Nothing here locks or allocates.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "format/wire/live_objects.hpp"

namespace tailfin::agent::live_blocks {

inline constexpr size_t kPlacesInSet = 8;
inline constexpr size_t kSets = wire::LiveTable::kCapacity / kPlacesInSet;

// Relaxed: a block's bit is set before malloc returns it, and so before anybody can free it.
extern constinit std::array<std::atomic<uint8_t>, kSets> taken_places;

inline size_t SetOf(uintptr_t block) {
  return block * 0x9e3779b97f4a7c15 / (UINT64_MAX / kSets + 1);
}
inline bool MayHold(uintptr_t block) {
  return taken_places[SetOf(block)].load(std::memory_order_relaxed) != 0;
}

// The link thread calls these. Starting forgets all blocks; stopping leaves the live table as it
// is.
void Start();
void Stop();

// Call it inside the write that announced what the object names. It gives false if a block at this
// address was still being watched, and so must have been freed unseen.
bool Add(uintptr_t block, const wire::SampledObject& object, uint64_t weight);
// Call it before the allocator can give the address to somebody else.
void Remove(uintptr_t block);

// A block that is being resized. Nobody knows yet whether its address will be given to somebody
// else, so it keeps its entry but cannot be found. Call one of the two functions afterwards.
class Resizing {
 public:
  explicit Resizing(uintptr_t block);

  void Keep() const;
  // Gives false if the block was not being watched.
  bool Forget() const;

 private:
  static constexpr size_t kNowhere = SIZE_MAX;

  uintptr_t block_;
  size_t place_ = kNowhere;
};

}  // namespace tailfin::agent::live_blocks
