// The store's locks, which check their own rules in every build.
#pragma once

#include <atomic>
#include <mutex>

namespace tailfin::daemon::store {

// Ends the daemon with `broken_rule` in its log.
[[noreturn]] void FailAssertion(const char* broken_rule);

inline void Assert(bool holds, const char* broken_rule) {
  if (!holds) FailAssertion(broken_rule);
}

// A thread takes locks in this order, and holds at most one of each rank, so none can deadlock.
enum class LockRank : unsigned {
  kFolder = 1,  // One stream's files. It is the only lock that may be held over a file operation.
  kState = 2,   // What is known of one stream.
  kShared = 4,  // Something that all streams share.
};

class Mutex {
 public:
  explicit Mutex(LockRank rank) : rank_(static_cast<unsigned>(rank)) {}

  void lock() {
    Assert(held_ranks_ < rank_, "the store's locks are taken out of order");
    mutex_.lock();
    held_ranks_ |= rank_;
    holder_.store(&held_ranks_, std::memory_order_relaxed);
  }

  void unlock() {
    holder_.store(nullptr, std::memory_order_relaxed);
    held_ranks_ &= ~rank_;
    mutex_.unlock();
  }

  void AssertHeld() const {
    Assert(holder_.load(std::memory_order_relaxed) == &held_ranks_,
           "a part of the store is used without its lock");
  }

  static void AssertNoneHeld() {
    Assert(held_ranks_ == 0, "work on any stream is begun under a lock of the store");
  }

  static void AssertMayUseDisk() {
    Assert(held_ranks_ <= static_cast<unsigned>(LockRank::kFolder),
           "a file is used under a lock that other threads must not wait for");
  }

 private:
  static constinit inline thread_local unsigned held_ranks_ = 0;  // Its address names the thread.

  const unsigned rank_;
  std::mutex mutex_;
  // lock and unlock store it, and AssertHeld loads it. A thread can only ever find its own address
  // there if it has stored that itself, so no order is needed.
  std::atomic<const unsigned*> holder_{nullptr};
};

}  // namespace tailfin::daemon::store
