// The sampled allocations that are still alive, in an area for each heap.
//
//   free ---> young ---> alive ---> free      all by the agent; a native block is never young
//
// The agent fills an entry inside the write that announces what it names. The daemon keeps those
// definitions for as long as the entry names them, and reads the tables for each dump and once the
// process has ended. So a leak outlasts both the chunk of its allocation and the process.
#pragma once

#include "format/wire/clock.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::wire {

struct SampledObject {
  Ticks time;
  TraceId thread;
  TraceId stack;
  TraceId klass;
  uint64_t size;
};

struct alignas(64) LiveObject {
  enum State : uint32_t {
    kFree,
    kYoung,  // No collection has looked at it yet, so it may be garbage.
    kAlive,
  };
  static State StateOf(uint32_t version) { return static_cast<State>(version % 4); }

  // One thread at a time changes an entry. Its release store pairs with the daemon's acquire load;
  // the daemon loads again behind its copy, and discards the copy if the count has moved on.
  void Become(State state) {
    const uint32_t count = version.load(std::memory_order_relaxed) / 4 + 1;
    version.store(count * 4 + state, std::memory_order_release);
  }
  void Fill(State state, const SampledObject& sampled, uint64_t bytes) {
    Become(kFree);
    std::atomic_thread_fence(std::memory_order_release);
    object = sampled;
    weight.store(bytes, std::memory_order_relaxed);
    Become(state);
  }

  std::atomic<uint32_t> version;  // A count of changes and a State.
  SampledObject object;
  std::atomic<uint64_t> weight;  // The bytes that it stands for. Any thread may add to it.
};
static_assert(sizeof(LiveObject) == 64);

struct LiveTable {
  static constexpr size_t kCapacity = 1 << 15;

  std::atomic<uint32_t> used;  // The daemon looks at no entry beyond.
  // When the agent stopped watching, so that the entries tell of that moment; else 0.
  std::atomic<Ticks> frozen_at;
  std::array<LiveObject, kCapacity> entries;
};

enum class Heap { kJava, kNative };
inline constexpr std::array kHeaps{Heap::kJava, Heap::kNative};
static_assert(sizeof(LiveTable) <= kLiveAreaSize);

constexpr Area AreaOf(Heap heap) {
  return heap == Heap::kJava ? Area::kJavaObjects : Area::kNativeObjects;
}

// Null if the agent has never watched this heap.
inline LiveTable* FindLiveTable(const Mapping& mapping, Heap heap) {
  return reinterpret_cast<LiveTable*>(mapping.Find(AreaOf(heap), 0, sizeof(LiveTable)));
}

}  // namespace tailfin::wire
