#include "daemon/ingest/epochs.hpp"

namespace tailfin::daemon {

void Epochs::Advance() {
  memory_.header().epoch = ++current_;
  // A request that is under way is not replaced, or quick rotations could put it off for ever.
  if (!request_) RequestBarrier();
}

void Epochs::RequestBarrier() {
  request_ = {current_, barrier_.Request(memory_.header().takes_expedited_barrier != 0)};
}

void Epochs::Observe() {
  while (request_ && barrier_.HasPassed(request_->ticket)) {
    const wire::Epoch epoch = std::exchange(request_, std::nullopt)->epoch;
    FindStragglers(epoch);
    if (epoch != current_) RequestBarrier();
  }
  std::erase_if(stragglers_, [](const Straggler& straggler) {
    return straggler.lane->load(std::memory_order_acquire) != straggler.busy;
  });
  if (stragglers_.empty()) oldest_in_use_ = fenced_;
}

void Epochs::FindStragglers(wire::Epoch epoch) {
  const wire::Header& header = memory_.header();
  std::vector<Straggler> stragglers;
  const size_t used = header.slots_used;
  const size_t ready = header.ready[static_cast<size_t>(wire::Area::kSlots)];
  const size_t capacity = memory_.layout().geometry().areas[0].capacity;
  const size_t slots = std::min(used, std::min(ready, capacity) / sizeof(wire::ThreadSlot));
  for (uint32_t index = 0; index < slots; ++index) {
    const wire::ThreadSlot* const slot = memory_.layout().FindSlot(wire::Area::kSlots, index);
    // The daemon is out of memory. A thread that it cannot see may still write in the old epoch.
    if (slot == nullptr) return;
    for (uint32_t lane = 0; lane < wire::kLanes; ++lane) {
      // The partner is the release store with which a writer ends its write.
      const uint32_t busy = slot->busy[lane].load(std::memory_order_acquire);
      if ((busy & 1) == 0) continue;
      // A write that the last look did not find has begun since, and so has seen that look's epoch.
      Straggler found{index, &slot->busy[lane], busy, fenced_};
      for (const Straggler& known :
           std::ranges::equal_range(stragglers_, index, {}, &Straggler::slot)) {
        if (known.lane == found.lane && known.busy == busy) found.oldest = known.oldest;
      }
      stragglers.push_back(found);
    }
  }
  fenced_ = epoch;
  stragglers_ = std::move(stragglers);
}

// A busy thread is a straggler at nearly every look, and must not keep all its old blocks for that.
bool Epochs::IsAbandoned(const BlockView& block) const {
  const auto writes = std::ranges::equal_range(stragglers_, block.slot, {}, &Straggler::slot);
  return block.epoch < fenced_ && std::ranges::all_of(writes, [&](const Straggler& write) {
           return block.epoch < write.oldest;
         });
}

}  // namespace tailfin::daemon
