// The write protocol of format/wire/layout.hpp. Every write that C++ code makes goes through these
// functions, and TailfinEventStream.java is their twin for Java code:
//
//   FrameMarker marker;
//   if (!lane.TryBegin(marker)) return;          // This code has interrupted a write in that lane.
//   if (lane.ReadEpoch(header) == lane.epoch) {  // Otherwise the block may have been taken back.
//     ... fill in a record at lane.cursor, if it fits before lane.end ...
//     lane.Commit(end_of_record);
//   }
//   lane.End();
//
// They touch only general registers and call nothing, since the hooks of traced calls use them.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "agent/core/checks.hpp"
#include "agent/platform/processor.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Keeps the compiler from moving memory accesses across it, and costs no instruction. That orders
// them for the thread's own signal handlers, and for the daemon after its membarrier.
[[gnu::always_inline]] inline void CompilerFence() {
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// A word on the stack that holds its own address while some work is in progress. If it holds
// anything else, the work's frame has been overwritten; see abandoned_writes.hpp.
class FrameMarker {
 public:
  [[gnu::always_inline]] uintptr_t Set() {
    const auto address = reinterpret_cast<uintptr_t>(&word_);
    word_ = address;
    return address;
  }
  [[gnu::always_inline]] void Clear() { word_ = 0; }

 private:
  volatile uintptr_t word_;
};

// The private half of one of a thread's lanes. Only the write that holds the lane may use it.
struct Lane {
  // Java code has no marker. It needs none, since a `finally` clause ends its write.
  static constexpr uintptr_t kHeldByJava = 1;

  // Holds the lane and marks it busy. False if another write of this thread holds it.
  [[gnu::always_inline]] bool TryBegin(FrameMarker& marker) {
    if (!ReplaceZero(holder, marker.Set())) [[unlikely]] {
      // An abandoned write may have had its marker at this very address.
      marker.Clear();
      return false;
    }
    Reach(Step::kHeldLane);
    Increment(*busy);
    Reach(Step::kMarkedBusy);
    return true;
  }

  // The block may be used only if this gives the lane's own `epoch`.
  [[gnu::always_inline]] wire::Epoch ReadEpoch(const wire::Header& header) const {
    TAILFIN_AGENT_ASSERT(IsHeld(), "the epoch was read before the lane was marked busy");
    CompilerFence();
    const wire::Epoch current = header.epoch.load(std::memory_order_relaxed);
    Reach(Step::kReadEpoch);
    return current;
  }

  [[gnu::always_inline]] size_t room() const { return end - cursor; }

  // Makes the bytes from the cursor up to `record_end` visible to the daemon.
  [[gnu::always_inline]] void Commit(char* record_end) {
    TAILFIN_AGENT_ASSERT(IsHeld(), "a record was committed outside a write");
    TAILFIN_AGENT_ASSERT(cursor < record_end && record_end <= end && (record_end - cursor) % 8 == 0,
                         "a record is not a whole number of words within its block");
    Reach(Step::kFilled);
    cursor = record_end;
    block->committed.store(record_end - reinterpret_cast<char*>(block), std::memory_order_release);
    Reach(Step::kCommitted);
  }

  [[gnu::always_inline]] void End() {
    TAILFIN_AGENT_ASSERT(IsHeld(), "a write ended in a lane that it did not hold");
    Increment(*busy);
    Reach(Step::kMarkedIdle);
    holder.store(0, std::memory_order_release);
    CompilerFence();  // The marker must last until here.
  }

  [[gnu::always_inline]] bool IsHeld() const { return holder.load(std::memory_order_acquire) != 0; }

  // Leaves the block open. The daemon takes it back once its epoch has ended.
  void ForgetBlock() {
    block = nullptr;
    cursor = end = nullptr;
    CompilerFence();
  }

  // Lets the daemon free the block at once. The lane lets go first, so that a write which is
  // abandoned in between leaves no pointer to freed memory.
  void CloseBlock() {
    TAILFIN_AGENT_ASSERT(IsHeld(), "a block was closed outside a write");
    if (block == nullptr) return;
    std::atomic<uint32_t>& committed = block->committed;
    ForgetBlock();
    committed.store(committed.load(std::memory_order_relaxed) | wire::BlockHeader::kClosed,
                    std::memory_order_release);
    Reach(Step::kClosed);
  }

  // 0 while the lane is free; otherwise the address of its write's FrameMarker, or kHeldByJava.
  // Only the lane's thread stores it. End releases it to ThreadTable::HasWriter.
  std::atomic<uintptr_t> holder{0};
  std::atomic<uint32_t>* busy = nullptr;  // In the thread's wire::ThreadSlot.

  char* cursor = nullptr;
  char* end = nullptr;
  wire::BlockHeader* block = nullptr;  // Null until the first record of an epoch.
  wire::Epoch epoch = 0;

  int64_t block_taken_at = 0;
  wire::TraceId thread = 0;  // The id under which this lane has defined its thread in this epoch.
  uint64_t os_name_hash = 0;
  // The busy counts of all the thread's lanes as the block was taken; see Writer::EnterEpoch.
  std::array<uint32_t, wire::kLanes> busy_when_taken{};
  uint32_t full_for_size = 0;    // The pool had no room for this many bytes...
  uint32_t full_at_release = 0;  // ...when Header::releases had this value.

  // The rest is for abandoned_writes.cpp. First, a block between its claim and its publication.
  uint32_t claimed_unit = 0;
  uint32_t claimed_size = 0;  // 0 if there is none.
  // How often the lane has been found held while it had one busy count, and so by one write.
  struct Sightings {
    uint32_t busy_count = 0;
    uint32_t times = 0;
  };
  Sightings by_writes;
  Sightings by_jumps;
};

}  // namespace tailfin::agent
