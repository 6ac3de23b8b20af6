// The agent's side of the shared memory: a stream lasts until it is retired, or the process execs.
#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "agent/core/thread_table.hpp"
#include "agent/platform/own_memory.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/mapping.hpp"

namespace tailfin::agent {

class Stream {
 public:
  // Each stream that is retired among other threads leaves two small mappings. Without this bound
  // they would at last use up the number that the kernel allows the host.
  static constexpr size_t kMostStreams = 2048;

  // The calling thread's table of descriptors gets the memory's. Gives null and sets errno on
  // failure; EFBIG means that RLIMIT_FSIZE has no room for the pool, and ENOBUFS that
  // kMostStreams is reached.
  static Stream* Create(size_t pool_size);
  // On a thread that has the descriptor. The stream works as before, and its areas still grow.
  void CloseDescriptor();
  // Ends the stream and gives its memory back. The daemon keeps what has been committed. The caller
  // must not use the stream again, and this does not close its descriptor.
  //
  // With `is_alone` the process has no other thread, so all is unmapped, also what earlier streams
  // have left. Otherwise a thread may be stalled on its way into a write. A few private pages then
  // stay for it, and this may take 30 ms.
  //
  // A forked child retires its parent's streams by itself, before any other handler of the agent.
  void Retire(bool is_alone);

  // The stream that writers use; null while recording is off, and in a newly forked child.
  [[gnu::always_inline]] static Stream* Live() {
    return live_.load(std::memory_order_relaxed)->load(std::memory_order_acquire);
  }
  // For Java code, which does what Live does by itself.
  static const void* AddressOfLive() { return &live_; }
  // Its release store pairs with Live.
  static void SetLive(Stream* stream);

  // Whether a stream that is made now begins with its program. The thread that starts the agent
  // stores it, and Create loads it while that thread waits.
  static constinit inline std::atomic<bool> begins_with_program{false};

  // The clock of timestamps. It is the same for every stream of a process.
  static wire::ClockKind Clock();

  int descriptor() const { return descriptor_; }  // -1 once it is closed.
  const wire::Mapping& layout() const { return layout_; }
  wire::Header& header() const { return layout_.header(); }
  wire::ClockKind clock() const { return clock_; }
  ThreadTable& threads() { return threads_; }
  CallStacks& calls() { return calls_; }
  // False in a forked child, which does not have the memory.
  bool IsOfThisProcess() const { return pid_ == getpid(); }
  bool is_retired() const { return is_retired_; }
  // On the link thread. The first call for a duration other than 0 takes two milliseconds.
  wire::Ticks TicksIn(int64_t nanoseconds) const;
  [[gnu::always_inline]] wire::Ticks Now() const { return wire::ReadTicks(clock_); }

  // Claims a block of `size` bytes: a power of two from a unit to a span, or whole spans. The
  // lowest free one comes first, since it is the likeliest to be warm. Gives its first unit, or -1.
  ptrdiff_t Claim(size_t size);
  // Shows a claimed block, whose header has been filled in, to the daemon.
  void Publish(size_t unit, size_t size);
  // Gives a claimed block back, unless it has been published.
  void Unclaim(size_t unit, size_t size);
  void CountLoss(wire::LossCause cause, size_t bytes);

  std::atomic<bool> wait_when_full{false};  // Link::Configure stores it; a Writer loads it.
  // Header::releases when a wait last gave up; nobody waits again until it changes.
  std::atomic<int64_t> gave_up_at{-1};

 private:
  explicit Stream(int descriptor) : clock_(Clock()), descriptor_(descriptor) {}
  bool Map(const wire::Geometry& geometry);
  ptrdiff_t ClaimSpans(size_t count);

  // These are in stream_end.cpp.
  friend struct ForkHandlers;
  void StopWriters();
  void SplitRange();
  void UnmapPool();
  static void UnmapAbandonedPools();
  void CoverForOtherThreads();
  void CoverInChild(bool is_used);
  template <class Keeps>
  static void DestroyUnless(const Keeps& keeps);

  // Points into a page that the kernel wipes in a child, which also covers forks that skip
  // pthread_atfork. Set once, before any stream is live.
  [[gnu::visibility("hidden")]] static std::atomic<std::atomic<Stream*>*> live_;

  // All that have not been destroyed. Callers of Create and Retire take turns, and a forked child
  // finds the list whole because each change is one store.
  static std::atomic<Stream*> newest_;

  wire::ClockKind clock_;
  wire::Mapping layout_;
  int descriptor_;
  const pid_t pid_ = getpid();
  std::atomic<Stream*> older_{nullptr};
  // StopWriters stores it before the barrier; a writer loads it after it has become busy.
  std::atomic<bool> is_retired_{false};
  struct {
    bool front = true, pool = true, anchors = true;
  } owned_;                      // The parts of the mapping's range whose addresses are still ours.
  bool is_interrupted_ = false;  // A signal handler has forked in the middle of a write to it.
  bool awaits_writers_ = false;  // Its pool stays only for writers that were stalled at its end.
  CallStacks calls_{layout_};
  ThreadTable threads_{*this};
};

// Says from errno why Stream::Create or Mapping::Open has failed `feature`, and what to do.
std::string DescribeLackOfMemory(std::string_view feature);

}  // namespace tailfin::agent
