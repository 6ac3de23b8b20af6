// The agent's side of the shared memory: a stream lasts until the process forks or execs.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "agent/core/own_memory.hpp"
#include "agent/core/thread_table.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Never freed: a stalled thread may use it at any later time.
class Stream {
 public:
  // On the link thread, which owns the descriptor. Gives null and sets errno on failure.
  static Stream* Create(size_t pool_size);

  // The stream that writers use; null while recording is off, and in a newly forked child.
  [[gnu::always_inline]] static Stream* Live() {
    return live_.load(std::memory_order_relaxed)->load(std::memory_order_acquire);
  }
  // For Java code, which makes the loads of Live and header itself.
  static const void* LivePlace() { return &live_; }
  static size_t HeaderPlace();
  // Its release store pairs with Live.
  static void SetLive(Stream* stream);

  // The same for every stream of a process.
  static wire::ClockKind Clock();

  int descriptor() const { return descriptor_; }
  const wire::Layout& layout() const { return layout_; }
  wire::Header& header() const { return layout_.header(); }
  wire::ClockKind clock() const { return clock_; }
  ThreadTable& threads() { return threads_; }
  CallStacks& calls() { return calls_; }
  // False in a forked child, which does not have the memory.
  bool IsOfThisProcess() const { return pid_ == getpid(); }
  // On the link thread. The first call for a duration other than 0 takes two milliseconds.
  wire::Ticks TicksIn(int64_t nanoseconds) const;
  [[gnu::always_inline]] wire::Ticks Now() const { return wire::ReadTicks(clock_); }

  // Claims a block of `size` bytes: a power of two from a unit to a span, or whole spans. The
  // lowest free one comes first, since it is the likeliest to be warm. Gives its first unit, or -1.
  ptrdiff_t Claim(size_t size);
  void Publish(size_t unit, size_t size);
  void CountLoss(wire::LossCause cause, size_t bytes);

  // Puts private memory where a forked child lost the mapping, for a write that fork interrupted.
  void CoverAfterFork();

  std::atomic<bool> wait_when_full{false};  // Link::Configure stores it; a Writer loads it.
  // Header::releases when a wait last gave up; nobody waits again until it changes.
  std::atomic<int64_t> gave_up_at{-1};

 private:
  Stream(int descriptor, wire::Layout layout, ThreadState* states);
  ptrdiff_t ClaimSpans(size_t count);

  // Points into a page that the kernel wipes in a child, which also covers forks that skip
  // pthread_atfork. Set once, before any stream is live.
  static std::atomic<std::atomic<Stream*>*> live_;

  wire::Layout layout_;
  wire::ClockKind clock_;
  int descriptor_;
  const pid_t pid_ = getpid();
  CallStacks calls_{layout_};
  ThreadTable threads_;
};

}  // namespace tailfin::agent
