#include "daemon/ingest/drainer.hpp"

#include <tuple>

#include "daemon/ingest/undrained.hpp"

namespace tailfin::daemon {
namespace {

// How many bytes of records make one block on disk: few enough for the columns to stay in cache,
// and enough to compress well. A drain is cut into equal blocks of up to twice this, since a small
// last block would cost almost as much as a full one.
constexpr size_t kBytesPerBlock = 512 << 10;
// A record never yields more than one cell for every four of its bytes. So even the largest block
// stays within the number of cells that readers accept.
static_assert((2 * kBytesPerBlock + wire::kMaxBlockSize) / 4 < model::kMaxBatchCells);

}  // namespace

Drainer::Drainer(const SharedMemory& memory, ChunkSeries& series, Stored stored,
                 MemoryBarrier& barrier, const Clock& clock)
    : memory_(memory),
      series_(series),
      clock_(clock),
      epochs_(memory, barrier),
      ticks_(memory.clock()),
      serial_(std::max<uint64_t>(stored.last_serial, memory.header().durable_serial) + 1),
      losses_since_(stored.last_event) {
  SettleWhatIsOnDisk();
  series.definitions().search_further = [this] { SearchForDefinitions(); };
}

void Drainer::SettleWhatIsOnDisk() {
  const auto settle = [&](wire::Progress& progress) {
    const uint64_t serial = progress.staged_serial;
    if (serial != 0 && serial < serial_) progress.settled = progress.staged.load();
    if (serial != 0) progress.staged_serial = 0;
  };
  for (const BlockView& block : memory_.ListBlocks()) settle(block.header->drained);
  for (wire::LossCounter& counter : memory_.header().losses) {
    settle(counter.events_reported);
    settle(counter.bytes_reported);
  }
  series_.ForEachContributor([&](Contributor& each) { each.ForEachProgress(settle); });
}

size_t Drainer::Drain(const Limits& limits) {
  // What is still staged belongs to a write that failed.
  for (const auto& [progress, value] : staged_) progress->staged_serial = 0;
  staged_.clear();
  spent_.clear();
  has_searched_ = false;

  epochs_.Observe();
  // This comes before the listing. A call that ends meanwhile then has its record in the blocks,
  // and one that begins later announces what it names in a later epoch.
  const std::vector<ArtifactKey> in_use = ListArtifactsInUse();
  size_t idle_bytes = 0;
  const std::vector<BlockView> blocks = ListBlocksToRead(idle_bytes);
  size_t total = 0;
  for (const BlockView& block : blocks) total += block.to - block.from;
  bool has_rotated = CopyBlocks(blocks, total, limits);
  const model::Nanos now = clock_.Now();
  StageLosses(now);
  WriteBlock();
  losses_since_ = now;  // Not sooner: after a failed write, the same losses are staged again.

  for (const ArtifactKey& key : in_use) series_.definitions().Keep(key, epochs_.oldest_in_use());
  series_.definitions().ForgetBefore(epochs_.oldest_in_use());
  if (series_.IsFull(limits)) has_rotated |= series_.Seal();
  // Not sooner: the blocks above were listed, and judged abandoned, in the epoch before.
  if (has_rotated) can_free_more_ = false;
  has_rotated ? AdvanceEpoch() : ReclaimIfNeeded(idle_bytes);
  return total;
}

std::vector<ArtifactKey> Drainer::ListArtifactsInUse() {
  std::vector<ArtifactKey> named;
  if (!series_.definitions().WouldForget(epochs_.oldest_in_use())) return named;
  // Even a thread that writes nothing stays defined, since its Java name is told nowhere else.
  memory_.layout().ForEachSlot([&](const wire::ThreadSlot& slot) {
    named.push_back({wire::Artifact::kThread, slot.thread});
  });
  series_.ForEachContributor([&](Contributor& each) { each.ListArtifactsInUse(named); });
  return named;
}

std::vector<BlockView> Drainer::ListBlocksToRead(size_t& idle_bytes) {
  std::vector<BlockView> blocks = memory_.ListBlocks();
  std::erase_if(blocks, [&](BlockView& block) {
    block.is_closed = block.is_closed || epochs_.IsAbandoned(block);
    const bool is_idle = block.from == block.to && !block.is_closed;
    if (is_idle) idle_bytes += block.size;
    return is_idle;
  });
  std::ranges::sort(
      blocks, {}, [](const BlockView& block) { return std::tuple(block.thread, block.sequence); });
  return blocks;
}

bool Drainer::CopyBlocks(const std::vector<BlockView>& blocks, size_t total, const Limits& limits) {
  // One for each worker, not for each stream, since it grows to the size of the largest block.
  thread_local std::string copy;
  if (total != 0) ticks_.Update();
  const size_t share = total / std::max<size_t>(total / kBytesPerBlock, 1) + 1;
  const size_t bytes_per_block = std::min({share, limits.chunk_size, limits.budget / 16});
  size_t bytes = 0;
  bool has_rotated = false;
  for (const BlockView& block : blocks) {
    const size_t size = block.to - block.from;
    copy.resize(std::max(copy.size(), size + EventDecoder::kSlack));
    memcpy(copy.data(), block.untrusted_records(), size);
    std::string_view rest(copy.data(), size);
    const BlockView& next = &block == &blocks.back() ? block : *(&block + 1);
    do {
      if (size != 0) series_.decoder().Decode(rest, block, ticks_, next.untrusted_records());
      Stage(block.header->drained, block.to - rest.size());
      if (rest.empty() && block.is_closed) spent_.push_back(block);
      bytes += size;
      if (!rest.empty() || bytes >= bytes_per_block) {
        WriteBlock();
        bytes = 0;
        if (series_.IsFull(limits)) has_rotated |= series_.Seal();
      }
    } while (!rest.empty());
  }
  return has_rotated;
}

// An event can come before its definition, if another thread committed that. But the definition was
// committed first, so one look at the blocks as they are now finds all that this drain needs.
void Drainer::SearchForDefinitions() {
  if (!std::exchange(has_searched_, true)) AddUndrainedDefinitions(memory_, series_.definitions());
}

TickConverter& Drainer::PrepareLateReading() {
  has_searched_ = false;
  return ticks_;
}

void Drainer::Stage(wire::Progress& progress, uint64_t value) {
  // The partner is SettleWhatIsOnDisk in the next daemon, which loads the serial first.
  progress.staged.store(value, std::memory_order_relaxed);
  progress.staged_serial.store(serial_, std::memory_order_release);
  staged_.emplace_back(&progress, value);
}

void Drainer::StageLosses(model::Nanos now) {
  auto& counters = memory_.header().losses;
  uint64_t total_bytes = 0;
  for (const wire::LossCounter& counter : counters) total_bytes += counter.bytes;
  for (size_t cause = 0; cause < counters.size(); ++cause) {
    wire::LossCounter& counter = counters[cause];
    const uint64_t events = counter.events;
    const uint64_t bytes = counter.bytes;
    const uint64_t new_events = events - counter.events_reported.settled;
    if (new_events == 0) continue;
    series_.chunk().AddLoss({{std::min(losses_since_, now), now},
                             wire::kLossCauseNames[cause],
                             new_events,
                             bytes - counter.bytes_reported.settled,
                             total_bytes});
    Stage(counter.events_reported, events);
    Stage(counter.bytes_reported, bytes);
  }
}

void Drainer::WriteBlock() {
  if (staged_.empty()) return;
  series_.definitions().Save();
  if (series_.has_chunk()) {
    series_.ForEachContributor([&](Contributor& each) { each.ReviewBlock(series_, *this); });
  }
  // Records with only definitions make no block, and so must use up no serial: the next daemon
  // would look for it on disk, and take it for lost. Reading such records twice does no harm.
  if (series_.has_chunk() && series_.WriteBlock(serial_)) {
    memory_.header().durable_serial = serial_++;
  }
  for (const auto& [progress, value] : staged_) {
    progress->settled.store(value, std::memory_order_relaxed);
    progress->staged_serial.store(0, std::memory_order_release);
  }
  staged_.clear();
  for (const BlockView& block : spent_) memory_.Free(block);
  if (!spent_.empty()) memory_.AnnounceRelease();
  spent_.clear();
}

// Quiet threads can pin much of the pool with their open blocks, and definitions can pile up. A new
// epoch is the way to take either back.
void Drainer::ReclaimIfNeeded(size_t idle_bytes) {
  const bool is_pinned = idle_bytes > memory_.layout().pool_size() / 4;
  const bool was_waiting = can_free_more_ && epochs_.awaits_barrier();
  // Until the last advance has taken effect, another would only cut the chunks short.
  const bool may_forget =
      series_.definitions().IsCrowded() && !epochs_.awaits_barrier() && !epochs_.has_stragglers();
  if ((is_pinned && !was_waiting) || (may_forget && series_.Seal())) {
    AdvanceEpoch();
  }
  // If stalled writers still hold the blocks after one try, trying again at once would spin.
  can_free_more_ = is_pinned && (!was_pool_pinned_ || was_waiting);
  was_pool_pinned_ = is_pinned;
}

}  // namespace tailfin::daemon
