// Gives each writing thread a slot in shared memory and private state beside it.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/core/call_stack.hpp"
#include "agent/core/lane.hpp"
#include "agent/platform/growing.hpp"
#include "format/wire/layout.hpp"
#include "format/wire/records.hpp"

namespace tailfin::agent {

class Stream;

struct alignas(64) ThreadState {
  Stream* stream;
  const wire::Header* header;  // That of `stream`, which saves the fast paths a load.
  std::array<Lane, wire::kLanes> lanes;
  CallStack calls;
  wire::TraceId trace_id;
  uint64_t names_hash;                 // Of the names under which `trace_id` was last defined.
  uint32_t slot;                       // The index of its wire::ThreadSlot.
  std::atomic<uint32_t> blocks_taken;  // Atomic only against the thread's own signal handlers.
  // Whoever swaps it to 0, the ending thread or Reap, frees the slot.
  std::atomic<pid_t> os_id;
  std::atomic<uint32_t> next_free;  // The link of ThreadTable's FreeList.
  bool was_writing_at_fork;

  bool IsWriting() const { return lanes[0].IsHeld(); }
  [[gnu::always_inline]] bool IsWritingInAnyLane() const {
    static_assert(wire::kLanes == 4);
    return lanes[0].IsHeld() || lanes[1].IsHeld() || lanes[2].IsHeld() || lanes[3].IsHeld();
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
  // where no exit hook can be set. It does nothing until the number of threads has doubled.
  void Reap();
  // Whether a thread is inside a write. It does not look at shared memory.
  bool HasWriter() const;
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
