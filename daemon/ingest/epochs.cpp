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
  fenced_ = current_;
  stragglers_.clear();
  const uint32_t slots = std::min<uint32_t>(header.slots_used, wire::kMaxThreads);
  for (uint32_t slot = 0; slot < slots; ++slot) {
    for (uint32_t lane = 0; lane < wire::kLanes; ++lane) {
      const uint32_t busy = memory_.layout().slot(slot).busy[lane].load(std::memory_order_acquire);
      if ((busy & 1) != 0) stragglers_.push_back({slot, lane, busy});
    }
  }
}

void Epochs::Observe() {
  std::erase_if(stragglers_, [&](const Straggler& straggler) {
    const auto& busy = memory_.layout().slot(straggler.slot).busy[straggler.lane];
    return busy.load(std::memory_order_acquire) != straggler.busy;
  });
  if (stragglers_.empty()) oldest_in_use_ = fenced_;
}

bool Epochs::IsAbandoned(const BlockView& block) const {
  return block.epoch < fenced_ &&
         !std::ranges::binary_search(stragglers_, block.slot, {}, &Straggler::slot);
}

}  // namespace tailfin::daemon
