// Tables that take address space only as they come into use. Their elements begin as zeros and
// never move. Nothing here locks, so signal handlers can use them.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>

#include "agent/platform/own_memory.hpp"

namespace tailfin::agent {

// One T, which is mapped when it is first needed.
template <class T>
class Lazy {
 public:
  // Null until Ensure has succeeded.
  [[gnu::always_inline]] T* get() const { return memory_.load(std::memory_order_acquire); }
  // Null for want of memory.
  T* Ensure(size_t size = sizeof(T)) {
    if (T* const known = get()) return known;
    T* const fresh = static_cast<T*>(MapPrivate(size));
    if (T* none = nullptr; !memory_.compare_exchange_strong(none, fresh)) UnmapPrivate(fresh, size);
    return get();
  }
  // Nobody may be using it.
  void Unmap(size_t size = sizeof(T)) { UnmapPrivate(memory_.exchange(nullptr), size); }

 private:
  std::atomic<T*> memory_{nullptr};  // The exchange in Ensure releases it to the load in get.
};

// Up to kMost elements, in chunks that each have twice as many as the one before.
template <class T, size_t kFirstChunk, size_t kMost>
class GrowingArray {
 public:
  // Null for want of memory.
  T* Ensure(size_t index) {
    const size_t chunk = ChunkOf(index);
    return chunks_[chunk].Ensure(BytesOf(chunk)) != nullptr ? &(*this)[index] : nullptr;
  }
  // Ensure has given this element.
  T& operator[](size_t index) const {
    const size_t chunk = ChunkOf(index);
    return chunks_[chunk].get()[index + kFirstChunk - (kFirstChunk << chunk)];
  }
  // Unmaps all but the chunk with the element `spared`, if there is one. Nobody may be using them.
  void Unmap(size_t spared = kMost) {
    for (size_t chunk = 0; chunk < chunks_.size(); ++chunk) {
      if (spared == kMost || chunk != ChunkOf(spared)) chunks_[chunk].Unmap(BytesOf(chunk));
    }
  }

 private:
  static constexpr size_t ChunkOf(size_t index) {
    return std::bit_width(index / kFirstChunk + 1) - 1;
  }
  static constexpr size_t BytesOf(size_t chunk) { return sizeof(T) * kFirstChunk << chunk; }

  std::array<Lazy<T>, std::bit_width((kMost - 1) / kFirstChunk + 1)> chunks_;
};

}  // namespace tailfin::agent
