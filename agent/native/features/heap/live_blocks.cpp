#include "agent/native/features/heap/live_blocks.hpp"

#include <bit>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"

namespace tailfin::agent::live_blocks {
namespace {

constexpr uintptr_t kFree = 0;
constexpr uintptr_t kChanging = 1;

// Whoever swaps in kChanging owns the place and its entry, until a store releases them to the next.
// They are mapped before the live table is opened.
constinit Lazy<std::array<std::atomic<uintptr_t>, wire::LiveTable::kCapacity>> addresses;
constinit LiveTableHandle live_table{wire::Heap::kNative};

std::atomic<uintptr_t>& AddressAt(size_t place) { return (*addresses.get())[place]; }

bool Take(size_t place, uintptr_t expected) {
  return AddressAt(place).load(std::memory_order_relaxed) == expected &&
         AddressAt(place).compare_exchange_strong(expected, kChanging, std::memory_order_acquire);
}

uint8_t BitOf(size_t place) { return 1 << place % kPlacesInSet; }

}  // namespace

constinit std::array<std::atomic<uint8_t>, kSets> taken_places{};

void Start() {
  if (addresses.Ensure() == nullptr) return Fail(DescribeLackOfMemory("--leaks"));
  for (std::atomic<uint8_t>& bits : taken_places) bits.store(0, std::memory_order_relaxed);
  for (std::atomic<uintptr_t>& address : *addresses.get()) {
    if (address.load(std::memory_order_relaxed) != kFree) address = kFree;
  }
  live_table.Open();
  if (wire::LiveTable* const table = live_table.get()) table->used = table->entries.size();
}

void Stop() { live_table.Freeze(); }

bool Add(uintptr_t block, const wire::SampledObject& object, uint64_t weight) {
  const bool is_new = !Resizing(block).Forget();
  wire::LiveTable* const table = live_table.get();
  if (table == nullptr) return true;
  const size_t set = SetOf(block);
  const auto settle = [&](size_t place, uint64_t bytes) {
    table->entries[place].Fill(wire::LiveObject::kAlive, object, bytes);
    taken_places[set].fetch_or(BitOf(place), std::memory_order_relaxed);
    AddressAt(place).store(block, std::memory_order_release);
    return is_new;
  };
  for (size_t place = set * kPlacesInSet; place < (set + 1) * kPlacesInSet; ++place) {
    if (Take(place, kFree)) return settle(place, weight);
  }
  const size_t place = set * kPlacesInSet + DrawBelow(kPlacesInSet);
  wire::LiveObject& resident = table->entries[place];
  const uintptr_t address = AddressAt(place).load(std::memory_order_relaxed);
  if (address > kChanging && TakesPlaceOf(weight, resident) && Take(place, address)) {
    return settle(place, weight + resident.weight.load(std::memory_order_relaxed));
  }
  // A resident that stays is not taken even for a moment, in which its free would go unseen.
  resident.weight.fetch_add(weight, std::memory_order_relaxed);
  return is_new;
}

void Remove(uintptr_t block) { Resizing(block).Forget(); }

Resizing::Resizing(uintptr_t block) : block_(block) {
  if (block <= kChanging) return;
  const size_t set = SetOf(block);
  for (uint8_t bits = taken_places[set].load(std::memory_order_relaxed);
       bits != 0 && place_ == kNowhere; bits &= bits - 1) {
    const size_t place = set * kPlacesInSet + std::countr_zero(bits);
    if (Take(place, block)) place_ = place;
  }
}

void Resizing::Keep() const {
  if (place_ != kNowhere) AddressAt(place_).store(block_, std::memory_order_release);
}

bool Resizing::Forget() const {
  if (place_ == kNowhere) return false;
  if (wire::LiveTable* const table = live_table.get()) {
    table->entries[place_].Become(wire::LiveObject::kFree);
  }
  taken_places[place_ / kPlacesInSet].fetch_and(~BitOf(place_), std::memory_order_relaxed);
  AddressAt(place_).store(kFree, std::memory_order_release);
  return true;
}

}  // namespace tailfin::agent::live_blocks
