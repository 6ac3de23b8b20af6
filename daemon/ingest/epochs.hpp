// Advances a stream's epoch, and finds out, without waiting, when its writers have left the old
// one.
//
// A writer marks its lane busy and then reads the epoch. The daemon stores the new epoch, has a
// memory barrier pass on every processor, and then reads the lanes. So each writer has either seen
// the new epoch, or is seen busy. Those seen busy are stragglers until their lane changes.
#pragma once

#include <optional>
#include <vector>

#include "daemon/ingest/memory_barrier.hpp"
#include "daemon/ingest/shared_memory.hpp"

namespace tailfin::daemon {

class Epochs {
 public:
  Epochs(const SharedMemory& memory, MemoryBarrier& barrier)
      : memory_(memory), barrier_(barrier), current_(memory.header().epoch) {}

  void Advance();
  // Looks at the writers again. What the answers below promise holds for the blocks that are listed
  // after this call.
  void Observe();

  wire::Epoch current() const { return current_; }
  // Whether an advance has had no effect on the answers below yet.
  bool awaits_barrier() const { return request_.has_value(); }
  bool has_stragglers() const { return !stragglers_.empty(); }
  // Whether the block's thread will never touch it again.
  bool IsAbandoned(const BlockView& block) const;
  // No record of an earlier epoch can still be committed.
  wire::Epoch oldest_in_use() const { return oldest_in_use_; }

 private:
  struct BarrierRequest {
    wire::Epoch epoch;  // What had been stored before it.
    MemoryBarrier::Ticket ticket;
  };
  struct Straggler {
    uint32_t slot;
    const std::atomic<uint32_t>* lane;
    uint32_t busy;
    wire::Epoch oldest;  // Its write is in this epoch, or a later one.
  };

  void RequestBarrier();
  void FindStragglers(wire::Epoch epoch);

  const SharedMemory& memory_;
  MemoryBarrier& barrier_;
  wire::Epoch current_;
  std::optional<BarrierRequest> request_;
  wire::Epoch fenced_ = 0;  // Only stragglers can be in an epoch before this.
  wire::Epoch oldest_in_use_ = 0;
  std::vector<Straggler> stragglers_;  // By slot.
};

}  // namespace tailfin::daemon
