#include "daemon/ingest/drainer.hpp"

#include <tuple>

#include "daemon/ingest/live_objects.hpp"

namespace tailfin::daemon {
namespace {

// Small enough for the columns to stay in cache, large enough to compress well. A drain is cut into
// equal blocks of up to twice this, since a small last one would cost almost as much as a full one.
constexpr size_t kBytesPerBlock = 512 << 10;
// The most that this much can hold is a cell for every four bytes.
static_assert((2 * kBytesPerBlock + wire::kMaxBlockSize) / 4 < model::kMaxBatchCells);

}  // namespace

Drainer::Drainer(const SharedMemory& memory, ChunkSeries& series, Repository& repository,
                 uint64_t stream, uint64_t serial_on_disk)
    : memory_(memory),
      series_(series),
      repository_(repository),
      stream_(stream),
      epochs_(memory),
      clock_(memory.clock()),
      profile_(memory),
      serial_(std::max<uint64_t>(serial_on_disk, memory.header().durable_serial) + 1),
      losses_since_(repository.Find(stream).value().LastEvent()) {
  const auto recover = [&](wire::Progress& progress) {
    const uint64_t serial = progress.staged_serial;
    if (serial != 0 && serial < serial_) progress.settled = progress.staged.load();
    if (serial != 0) progress.staged_serial = 0;
  };
  for (const BlockView& block : memory.ListBlocks()) recover(block.header->drained);
  for (wire::LossCounter& counter : memory.header().losses) {
    recover(counter.events_reported);
    recover(counter.bytes_reported);
  }
  for (wire::ProfileCell& cell : profile_.cells()) recover(cell.reported);
  series.definitions().search_further = [this] { SearchForDefinitions(); };
}

void Drainer::Drain() {
  for (const auto& [progress, value] : staged_) progress->staged_serial = 0;  // By a failed write.
  staged_.clear();
  spent_.clear();
  has_searched_ = false;

  epochs_.Observe();
  // A call that has ended by now has its record in the blocks below, and one that begins later
  // announces what it names in a later epoch.
  std::vector<ArtifactKey> still_named;
  if (series_.definitions().WouldForget(epochs_.oldest_in_use())) {
    still_named = ArtifactsOfOpenCalls(memory_);
    AddArtifactsOfLiveObjects(memory_, still_named);
  }
  std::vector<BlockView> blocks = memory_.ListBlocks();
  size_t idle_bytes = 0;
  std::erase_if(blocks, [&](BlockView& block) {
    block.is_closed = block.is_closed || epochs_.IsAbandoned(block);
    const bool is_idle = block.from == block.to && !block.is_closed;
    if (is_idle) idle_bytes += block.size;
    return is_idle;
  });
  std::ranges::sort(
      blocks, {}, [](const BlockView& block) { return std::tuple(block.thread, block.sequence); });
  if (!blocks.empty()) clock_.Update();

  const Limits limits = repository_.limits();
  size_t total = 0;
  for (const BlockView& block : blocks) total += block.to - block.from;
  const size_t share = total / std::max<size_t>(total / kBytesPerBlock, 1) + 1;
  const size_t bytes_per_block = std::min({share, limits.chunk_size, limits.budget / 16});
  size_t bytes = 0;
  bool has_rotated = false;
  for (const BlockView& block : blocks) {
    const size_t size = block.to - block.from;
    copy_.resize(std::max(copy_.size(), size + EventDecoder::kSlack));
    memcpy(copy_.data(), block.untrusted_records(), size);
    std::string_view rest(copy_.data(), size);
    const BlockView& next = &block == &blocks.back() ? block : *(&block + 1);
    do {
      series_.decoder().Decode(rest, block, clock_, next.untrusted_records());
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
  StageLosses();
  WriteBlock();
  for (const ArtifactKey& key : still_named)
    series_.definitions().Keep(key, epochs_.oldest_in_use());
  series_.definitions().ForgetBefore(epochs_.oldest_in_use());
  if (series_.IsFull(limits)) has_rotated |= series_.Seal();
  // Not sooner: the blocks above were listed, and judged abandoned, in the epoch before.
  if (has_rotated) AdvanceEpoch();
  if (!has_rotated) Relieve(idle_bytes);
}

// An event can come before its definition, if another thread committed that. But the definition was
// committed first, so one look at the blocks as they are now finds all that this drain needs.
void Drainer::SearchForDefinitions() {
  if (std::exchange(has_searched_, true)) return;
  std::string copy;
  for (const BlockView& block : memory_.ListBlocks()) {
    copy.assign(block.untrusted_records(), block.to - block.from);
    std::string_view records = copy;
    std::string_view record;
    while (const uint32_t what = TakeRecord(records, record)) {
      if (what < wire::kFirstTypeId) series_.definitions().Add(record, block.epoch);
    }
  }
}

void Drainer::WriteOpenCalls(ChunkSeries& series, model::Nanos until) {
  constexpr size_t kCallsPerBlock = 50'000;
  if (!series_.open_calls.empty()) clock_.Update();
  while (!series_.open_calls.empty()) {
    series_.open_calls.MoveTo(series.decoder().calls(), clock_, until, kCallsPerBlock);
    series.decoder().EndBatch(until);
    series.Gather(Moment::kRoutine);
  }
}

void Drainer::WriteLiveObjects(ChunkSeries& series, model::Nanos until) {
  has_searched_ = false;  // They may name what has been announced since the drain.
  daemon::WriteLiveObjects(memory_, clock_, until, series);
}

void Drainer::WriteProfile(model::Nanos until, bool is_urgent) {
  if (!is_urgent && !profile_.IsDue()) return;
  profile_.Read(
      series_, until, [this](wire::Progress& progress, uint64_t value) { Stage(progress, value); },
      [this] { WriteBlock(); });
}

void Drainer::Stage(wire::Progress& progress, uint64_t value) {
  progress.staged.store(value, std::memory_order_relaxed);
  progress.staged_serial.store(serial_, std::memory_order_release);
  staged_.emplace_back(&progress, value);
}

void Drainer::StageLosses() {
  const model::Nanos now = model::Now();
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
  losses_since_ = now;
}

void Drainer::WriteBlock() {
  if (staged_.empty()) return;
  series_.decoder().EndBatch(model::Now());
  Definitions& definitions = series_.definitions();
  if (definitions.Save()) repository_.SetJournalSize(stream_, definitions.journal_size());
  series_.chunk().Write(serial_);
  memory_.header().durable_serial = serial_++;
  for (const auto& [progress, value] : staged_) {
    progress->settled.store(value, std::memory_order_relaxed);
    progress->staged_serial.store(0, std::memory_order_release);
  }
  staged_.clear();
  for (const BlockView& block : spent_) memory_.Free(block);
  if (!spent_.empty()) memory_.AnnounceRelease();
  spent_.clear();
}

// Many quiet threads can hold much of the pool, and a new epoch is the way to take it back.
void Drainer::Relieve(size_t idle_bytes) {
  const bool is_pinned = idle_bytes > memory_.layout().pool_size() / 4;
  if (is_pinned || (series_.definitions().IsCrowded() && series_.Seal())) AdvanceEpoch();
  // The next drain frees the blocks. If stalled writers hold them, trying again at once would spin.
  if (is_pinned && !was_pinned_) memory_.layout().AddToDoorbell(memory_.layout().doorbell_level());
  was_pinned_ = is_pinned;
}

}  // namespace tailfin::daemon
