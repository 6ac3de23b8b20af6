// Moves events from shared memory to disk, each exactly once, even if the daemon dies at any point.
//
// For each block on disk: copy and decode; stage the new positions in shared memory under the
// block's serial; write the journal; write the block; settle the positions; free the memory.
#pragma once

#include <memory>

#include "daemon/features/profile/profile_reader.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/epochs.hpp"

namespace tailfin::daemon {

class Drainer {
 public:
  // `serial_on_disk` is the highest in the stream's chunks. What an earlier daemon staged up to it
  // is settled, and the rest is read again.
  Drainer(const SharedMemory& memory, ChunkSeries& series, Repository& repository, uint64_t stream,
          uint64_t serial_on_disk);

  // Writes all that is committed. After an Error nothing is lost: it is still in shared memory.
  void Drain();
  // Empties the open calls of the stream's own series into `series`.
  void WriteOpenCalls(ChunkSeries& series, model::Nanos until);
  // After a drain. Adds the sampled objects that are still alive to `series`.
  void WriteLiveObjects(ChunkSeries& series, model::Nanos until);
  // After a drain. Writes what the counters of --profile have gained, dated no later than `until`
  // if that is possible. Unless it is urgent, it does so about once a second.
  void WriteProfile(model::Nanos until, bool is_urgent);
  // Lets the stream forget what the next chunks no longer need, and takes back idle blocks.
  void AdvanceEpoch() { epochs_.Advance(); }

 private:
  void SearchForDefinitions();
  void Stage(wire::Progress& progress, uint64_t value);
  void StageLosses();
  void WriteBlock();
  void Relieve(size_t idle_bytes);

  const SharedMemory& memory_;
  ChunkSeries& series_;
  Repository& repository_;
  const uint64_t stream_;
  Epochs epochs_;
  TickConverter clock_;
  ProfileReader profile_;
  uint64_t serial_;  // Of the block that is being built.
  std::vector<std::pair<wire::Progress*, uint64_t>> staged_;
  std::vector<BlockView> spent_;  // To be freed once that block is written.
  std::string copy_;
  bool has_searched_ = false;
  bool was_pinned_ = false;
  model::Nanos losses_since_;
};

}  // namespace tailfin::daemon
