// Moves events from shared memory to disk, each exactly once, even if the daemon dies at any point.
//
// Each block on disk has a serial number, and is made in these steps:
//
//   1. Copy records out of shared memory, and decode them.
//   2. Stage the new read positions in shared memory, under the block's serial.
//   3. Write the journal of definitions, and then the block.
//   4. Settle the positions, and free the memory that has been read to its end.
//
// A daemon that finds staged positions looks for their serial on disk. If it is there, it settles
// them. If not, it reads those records again.
#pragma once

#include "common/base/clock.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/epochs.hpp"

namespace tailfin::daemon {

class Drainer final : public ProgressLog {
 public:
  // What the stream's chunks hold as the drainer begins.
  struct Stored {
    uint64_t last_serial = 0;
    model::Nanos last_event = 0;
  };

  // The series has its contributors already.
  Drainer(const SharedMemory& memory, ChunkSeries& series, Stored stored,
          MemoryBarrier& barrier = MemoryBarrier::Real(), const Clock& clock = Clock::Real());

  // Writes all that is committed, and gives how many bytes that was. An exception loses nothing:
  // what was not written is still in shared memory. The caller then abandons the open chunk.
  size_t Drain(const Limits& limits);
  // Whether a drain in a moment would give much of the pool back to the writers.
  bool can_free_more() const { return can_free_more_; }
  // Lets the stream forget what the next chunks no longer need, and takes back idle blocks.
  void AdvanceEpoch() { epochs_.Advance(); }

  // For reading shared memory between drains, which may name what has been announced since.
  TickConverter& PrepareLateReading();

  void Stage(wire::Progress& progress, uint64_t value) override;
  void WriteBlock() override;

 private:
  void SettleWhatIsOnDisk();
  std::vector<ArtifactKey> ListArtifactsInUse();
  // In the order of their threads. Adds up the sizes of the other blocks in `idle_bytes`.
  std::vector<BlockView> ListBlocksToRead(size_t& idle_bytes);
  // True if it has sealed a chunk.
  bool CopyBlocks(const std::vector<BlockView>& blocks, size_t total, const Limits& limits);
  void SearchForDefinitions();
  void StageLosses(model::Nanos now);
  void ReclaimIfNeeded(size_t idle_bytes);

  const SharedMemory& memory_;
  ChunkSeries& series_;
  const Clock& clock_;
  Epochs epochs_;
  TickConverter ticks_;
  uint64_t serial_;  // Of the block that is being built.
  std::vector<std::pair<wire::Progress*, uint64_t>> staged_;
  std::vector<BlockView> spent_;  // To be freed once that block is written.
  bool has_searched_ = false;
  bool was_pool_pinned_ = false;
  bool can_free_more_ = false;
  model::Nanos losses_since_;
};

}  // namespace tailfin::daemon
