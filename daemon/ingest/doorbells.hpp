// Listens to the doorbells of all streams, on one thread.
//
// A doorbell is a word in shared memory to which writers add the bytes that they take. The writer
// that brings it to its level wakes it as a futex. One call of futex_waitv(2) waits on at most 128
// futexes, so the thread waits on those that have rung most recently and polls the rest. Before
// Linux 5.16 it polls all of them. It also falls back on polling while some producer keeps waking
// it for nothing, so that costs the daemon little and delays the others by a millisecond at most.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "format/model/time.hpp"

namespace tailfin::daemon {

class Doorbells {
  struct Entry {
    Entry(std::atomic<uint32_t>& doorbell, uint32_t ring_level, std::function<void()> callback)
        : word(doorbell), level(ring_level), on_ring(std::move(callback)) {}

    std::atomic<uint32_t>& word;
    const uint32_t level;
    const std::function<void()> on_ring;
    // Whether on_ring has been called since the last Answer. The listening thread sets it, and
    // Answer clears it, both under the mutex.
    std::atomic<bool> is_pending{false};
  };

 public:
  // One stream's doorbell. It is listened to until this is destroyed.
  class Bell {
   public:
    // `on_ring` is called on the listening thread, at most once between two calls of Answer.
    Bell(Doorbells& all, std::atomic<uint32_t>& word, uint32_t level,
         std::function<void()> on_ring);
    Bell(const Bell&) = delete;
    Bell& operator=(const Bell&) = delete;
    ~Bell();

    // True from a ring until Answer, even if the producer has lowered the word meanwhile.
    bool needs_answer() const { return entry_->is_pending || entry_->word >= level(); }
    uint32_t level() const { return entry_->level; }
    // Zeroes the word, before a drain.
    void Answer();

   private:
    Doorbells& all_;
    std::list<Entry>::iterator entry_;
  };

  // Tests turn `may_wait` off, to behave as on an older kernel.
  explicit Doorbells(bool may_wait = true);
  Doorbells(const Doorbells&) = delete;
  Doorbells& operator=(const Doorbells&) = delete;
  ~Doorbells();

 private:
  struct WaitList;

  void Listen();
  // Rings those among the first `count` that have reached their level. True if any has.
  bool RingWhatIsDue(size_t count);
  void FillWaitList(WaitList& list);
  void Interrupt();

  bool may_wait_;  // The listening thread's own.
  // A futex in the wait list. Interrupt adds to it under the mutex; FillWaitList reads it there.
  std::atomic<uint32_t> interruptions_{0};
  std::mutex mutex_;  // Guards the next two, and keeps the words mapped while they are read.
  std::list<Entry> entries_;  // The most recently rung or added come first.
  bool is_stopping_ = false;
  std::thread thread_;
};

}  // namespace tailfin::daemon
