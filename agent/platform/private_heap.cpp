#include "agent/platform/private_heap.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <new>

#include "agent/platform/free_list.hpp"
#include "agent/platform/own_memory.hpp"

namespace tailfin::agent {
namespace {

// Blocks are cut from slabs, and are numbered by their first granule, counted over all slabs.
constexpr size_t kGranule = 16;
constexpr size_t kSlabBytes = 128 << 10;
constexpr size_t kGranulesInSlab = kSlabBytes / kGranule;
constexpr size_t kMostSlabs = 2048;
constexpr size_t kLargestSmallBlock = 32 << 10;
// Most processes never need more than this end of the first slab, which is part of the library.
constexpr size_t kStaticBytes = 32 << 10;

// It lies right before the memory that the caller gets.
struct Prefix {
  uint32_t number;  // Of the block; 0 if it is a mapping of its own.
  uint32_t lead;    // How far the caller's memory lies from the start of the block.
  size_t size;      // Of the block.
};
static_assert(sizeof(Prefix) == kGranule);

// Up to eight granules each size is a class, and then there are four to each doubling.
constexpr size_t StepOf(size_t size) { return std::max(std::bit_floor(size - 1) / 4, kGranule); }
constexpr size_t RoundUpToClass(size_t size) { return ((size - 1) | (StepOf(size) - 1)) + 1; }
constexpr size_t ClassOf(size_t rounded) {
  const size_t step = StepOf(rounded);
  return 4 * std::countr_zero(step / kGranule) + rounded / step;
}

alignas(kGranule) constinit std::array<char, kStaticBytes> static_slab{};
// Each is set once. The exchange in MapSlab releases it to the load in BlockAt.
constinit std::array<std::atomic<char*>, kMostSlabs> heap_slabs{};
constexpr uint32_t kFirstGranule = (kSlabBytes - kStaticBytes) / kGranule;
// Only hands out ranges, so it has no partner.
constinit std::atomic<uint32_t> next_granule{kFirstGranule};
constinit std::array<FreeList, ClassOf(kLargestSmallBlock) + 1> free_blocks{};

char* BlockAt(uint32_t number) {
  if (number < kGranulesInSlab) return &static_slab[(number - kFirstGranule) * kGranule];
  return heap_slabs[number / kGranulesInSlab] + number % kGranulesInSlab * kGranule;
}

// A thread that has lost a race may read the link of a block that is in use. Its FreeList then
// tries again.
std::atomic<uint32_t>& LinkOf(uint32_t number) {
  return *reinterpret_cast<std::atomic<uint32_t>*>(BlockAt(number));
}

bool MapSlab(size_t index) {
  if (index >= kMostSlabs) return false;
  if (index == 0 || heap_slabs[index] != nullptr) return true;
  char* const slab = static_cast<char*>(MapPrivate(kSlabBytes));
  if (char* none = nullptr; !heap_slabs[index].compare_exchange_strong(none, slab)) {
    UnmapPrivate(slab, kSlabBytes);
  }
  return heap_slabs[index] != nullptr;
}

// Gives its number, or 0.
uint32_t TakeSmallBlock(size_t size) {
  if (const uint32_t number = free_blocks[ClassOf(size)].Pop(LinkOf)) return number;
  const uint32_t granules = size / kGranule;
  for (uint32_t next = next_granule;;) {
    const size_t slab = (next + granules - 1) / kGranulesInSlab;
    const uint32_t first = std::max<uint32_t>(next, slab * kGranulesInSlab);
    if (!MapSlab(slab)) return 0;
    if (next_granule.compare_exchange_weak(next, first + granules)) return first;
  }
}

}  // namespace

void* AllocatePrivate(size_t size, size_t alignment) {
  alignment = std::max(alignment, sizeof(Prefix));
  if (size > PTRDIFF_MAX) return nullptr;
  size += alignment;
  uint32_t number = 0;
  if (size <= kLargestSmallBlock) number = TakeSmallBlock(size = RoundUpToClass(size));
  char* const block = number != 0 ? BlockAt(number) : static_cast<char*>(MapPrivate(size));
  if (block == nullptr) return nullptr;
  const uint32_t lead = alignment - reinterpret_cast<uintptr_t>(block) % alignment;
  new (block + lead - sizeof(Prefix)) Prefix{number, lead, size};
  return block + lead;
}

void FreePrivate(void* memory) {
  if (memory == nullptr) return;
  const Prefix prefix = static_cast<const Prefix*>(memory)[-1];
  if (prefix.number == 0)
    return UnmapPrivate(static_cast<char*>(memory) - prefix.lead, prefix.size);
  free_blocks[ClassOf(prefix.size)].Push(prefix.number, LinkOf);
}

}  // namespace tailfin::agent
