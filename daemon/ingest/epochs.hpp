// Advances a stream's epoch, and finds out, without waiting, when its writers have left the old
// one.
#pragma once

#include <vector>

#include "daemon/ingest/shared_memory.hpp"

namespace tailfin::daemon {

class Epochs {
 public:
  explicit Epochs(const SharedMemory& memory) : memory_(memory), current_(memory.header().epoch) {}

  void Advance();
  // Looks at the writers that were busy at the last advance. What the answers below promise holds
  // for blocks that are listed after this call.
  void Observe();

  wire::Epoch current() const { return current_; }
  // Its thread will never touch the block again.
  bool IsAbandoned(const BlockView& block) const;
  // No record of an earlier epoch can still be committed.
  wire::Epoch oldest_in_use() const { return oldest_in_use_; }

 private:
  struct Straggler {
    uint32_t slot;
    const std::atomic<uint32_t>* lane;
    uint32_t busy;
  };

  const SharedMemory& memory_;
  wire::Epoch current_;
  wire::Epoch fenced_ = 0;  // Only stragglers can be in an epoch before this.
  wire::Epoch oldest_in_use_ = 0;
  std::vector<Straggler> stragglers_;  // By slot.
};

}  // namespace tailfin::daemon
