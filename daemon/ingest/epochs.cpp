#include "daemon/ingest/epochs.hpp"

#include <linux/membarrier.h>

#include <thread>

namespace tailfin::daemon {

void Epochs::Advance() {
  wire::Header& header = memory_.header();
  header.epoch = ++current_;
  const int barrier =
      header.takes_expedited_barrier ? MEMBARRIER_CMD_GLOBAL_EXPEDITED : MEMBARRIER_CMD_GLOBAL;
  if (syscall(SYS_membarrier, barrier, 0) != 0) {
    // Tickless kernels and some sandboxes refuse. No processor buffers a store for this long.
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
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
      const uint32_t busy = slot->busy[lane].load(std::memory_order_acquire);
      if ((busy & 1) != 0) stragglers.push_back({index, &slot->busy[lane], busy});
    }
  }
  fenced_ = current_;
  stragglers_ = std::move(stragglers);
}

void Epochs::Observe() {
  std::erase_if(stragglers_, [](const Straggler& straggler) {
    return straggler.lane->load(std::memory_order_acquire) != straggler.busy;
  });
  if (stragglers_.empty()) oldest_in_use_ = fenced_;
}

bool Epochs::IsAbandoned(const BlockView& block) const {
  return block.epoch < fenced_ &&
         !std::ranges::binary_search(stragglers_, block.slot, {}, &Straggler::slot);
}

}  // namespace tailfin::daemon
