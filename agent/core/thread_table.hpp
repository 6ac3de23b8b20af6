// Gives each writing thread a slot in shared memory and private state beside it.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "agent/core/call_stack.hpp"
#include "agent/platform/growing.hpp"
#include "format/wire/layout.hpp"
#include "format/wire/records.hpp"

namespace tailfin::agent {

class Stream;

// A thread's place in its current block. Only a Writer that has the lane busy touches it.
struct Lane {
  char* cursor;
  char* end;
  wire::BlockHeader* block;  // Null until the first write of an epoch.
  wire::Epoch epoch;
  std::atomic<uint32_t>* busy;
  int64_t block_taken_at;
  wire::TraceId thread;  // As the lane introduced it in this epoch.
  uint64_t os_name_hash;
  size_t full_for_size;      // The pool had no room for this many bytes...
  uint32_t full_at_release;  // ...when Header::releases had this value.
};

struct alignas(64) ThreadState {
  Stream* stream;
  std::array<Lane, wire::kLanes> lanes;
  CallStack calls;
  wire::TraceId trace_id;
  uint64_t names_hash;
  uint32_t slot;
  std::atomic<uint32_t> blocks_taken;  // Atomic only against the thread's own signal handlers.
  // Whoever swaps it to 0, the ending thread or Reap, frees the slot.
  std::atomic<pid_t> os_id;
  std::atomic<uint32_t> next_free;  // The link of ThreadTable's FreeList.
  uint8_t stalled_lanes;            // A bit for each lane; see NoteStalledWriters.
  bool was_writing_at_fork;

  bool IsWriting() const { return (lanes[0].busy->load(std::memory_order_relaxed) & 1) != 0; }
  bool IsWritingInAnyLane() const {
    return std::ranges::any_of(lanes, [](const Lane& lane) { return (*lane.busy & 1) != 0; });
  }
};

// One pointer in the static TLS block: any other model may allocate inside a signal handler.
extern constinit thread_local ThreadState* current_thread;

class ThreadTable {
 public:
  explicit ThreadTable(Stream& stream);

  // Sets current_thread; null if there is no slot to be had.
  ThreadState* Enter(bool in_signal_handler);
  wire::TraceId NewTraceId() { return ++last_trace_id_; }
  // Frees the calling thread's slot. If it writes again, it does so as a new thread.
  static void Leave();
  // Frees the slots of threads that ended without Leave: those that entered in a signal handler,
  // where no exit hook can be set. It seldom looks, and Enter calls it before the table grows.
  void Reap();
  // Whether a thread is inside a write.
  bool HasWriter() const;
  // For a stream that has ended, just before zeroed pages take the place of its slots.
  void NoteStalledWriters();
  // Whether one of those has not yet been seen to finish.
  bool HasStalledWriter() const;
  // Keeps only what `spared` needs, which may be null. No other thread may be using the table.
  void Unmap(const ThreadState* spared);

 private:
  ThreadState* TakeState();
  void Free(ThreadState& state, pid_t os_id);

  Stream& stream_;
  GrowingArray<ThreadState, 16, wire::kMaxThreads> states_;
  // Raised once a state and its slot are mapped; those who load it may look at all below.
  std::atomic<uint32_t> used_{0};
  FreeList free_slots_;                           // Each entry is a slot's number plus one.
  std::atomic<uint32_t> count_{0};                // Tells Reap when to look; it guards no data.
  std::atomic<wire::TraceId> last_trace_id_{0};   // Only counts, so it has no partner.
  std::atomic<uint32_t> count_after_reaping_{0};  // Guards no data.
};

}  // namespace tailfin::agent
