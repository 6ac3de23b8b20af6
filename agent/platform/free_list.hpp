#pragma once

#include <atomic>
#include <cstdint>

namespace tailfin::agent {

// A lock-free stack of numbers from 1. The count in its upper half keeps a stale pop from winning.
class FreeList {
 public:
  // `link` gives the atomic word in which a free entry keeps the next.
  template <class Link>
  void Push(uint32_t entry, const Link& link) {
    uint64_t head = head_.load();
    do {
      link(entry).store(static_cast<uint32_t>(head), std::memory_order_relaxed);
    } while (!head_.compare_exchange_weak(head, Successor(head, entry)));
  }
  // 0 if it is empty.
  template <class Link>
  uint32_t Pop(const Link& link) {
    uint64_t head = head_.load();
    while (const auto entry = static_cast<uint32_t>(head)) {
      const uint32_t next = link(entry).load(std::memory_order_relaxed);
      if (head_.compare_exchange_weak(head, Successor(head, next))) return entry;
    }
    return 0;
  }

 private:
  static uint64_t Successor(uint64_t head, uint32_t entry) {
    return ((head >> 32) + 1) << 32 | entry;
  }

  std::atomic<uint64_t> head_{0};
};

}  // namespace tailfin::agent
