// The files of every stream, under one budget. This is the store's only door, and it is
// thread-safe.
//
//   repository/PID-STREAM/stream        its record: who it is, and what it has lost
//                         definitions   the journal, while the stream lasts
//                         START.tfin    a chunk, and the small ones that were merged behind it
//   snapshots/sNUMBER/snapshot          a control.Snapshot message
//                     START.tfin        a link to a chunk
//   reserve                             the records that a full disk has refused
//
// No call waits for the disk on behalf of another stream, except to evict from it. lock.hpp has the
// rules that ensure this, and Parts in repository.cpp lists the classes that do the work.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/base/clock.hpp"
#include "common/base/file.hpp"
#include "common/process/guests.hpp"
#include "daemon/store/account.hpp"
#include "daemon/store/chunk_feed.hpp"
#include "daemon/store/limits.hpp"
#include "daemon/store/stored_stream.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::control {
class Snapshot;
}

namespace tailfin::daemon {

enum class Upkeep {
  kOwnThread,
  kByCaller,  // Only Repository::Maintain does it, so a test can say when.
};

class Repository {
 public:
  // Takes over what an earlier daemon left, sealing its open chunks; throws if that one still runs.
  // Chunks of a repository that is not `durable` are never synced. `clock` outlives it.
  Repository(const std::string& folder, const Limits& limits, bool durable,
             const Clock& clock = Clock::Real(), Upkeep upkeep = Upkeep::kOwnThread);
  // What still waits for the disk becomes a loss, which the next daemon finds.
  ~Repository();

  const std::string& folder() const;
  Limits limits() const;
  // Returns at once. Maintenance evicts what the new limits do not allow.
  void SetLimits(const Limits& limits);
  // The room that streams and snapshots take, in whole blocks and with their folders.
  uint64_t bytes() const;
  // Does all maintenance that is due.
  void Maintain();

  void AddStream(const StreamIdentity& identity, const std::string& settings = "",
                 bool is_sampled = false);
  // The same for the control thread, since removing a file can take milliseconds. If the stream's
  // record is not wanted yet, or the budget has no room for it, that gives false. The record is
  // then written by SaveStream, or before the stream's first chunk.
  bool AddStreamWithoutEvicting(const StreamIdentity& identity, const std::string& settings,
                                bool is_sampled, bool wants_record);
  void SaveStream(uint64_t id);
  // For a stream that was given up, and whose agent has come back after all.
  void ReopenStream(uint64_t id);
  void SetSettings(uint64_t id, const std::string& settings, bool is_sampled);
  void SetLabels(uint64_t id, const settings::Labels& labels);
  void AddRule(uint64_t id, const std::string& selector);
  void SetEnding(uint64_t id, const std::string& ending);
  // Before each write that takes the journal to `size`. Throws if the disk is full.
  void ReserveJournal(uint64_t id, uint64_t size);
  // After each such write.
  void SetJournalSize(uint64_t id, uint64_t size);
  // Replaces a small file of a feature's own in the stream's folder. Throws if that fails.
  void WriteNote(uint64_t id, const std::string& name, std::string_view bytes);
  // A stream that has no chunk is forgotten. Another leaves memory, and is read when it is wanted.
  void EndStream(uint64_t id, model::Nanos time);

  std::optional<StoredStream> Find(uint64_t id) const;
  // The same for one who will open its chunks: their files then only grow, or go. One that has gone
  // may have been merged, and tfin::ChunkLocator finds it.
  std::optional<StoredStream> FindToRead(uint64_t id);
  // Visits those that `caller` may use, oldest first; for a pid of 0, those of every process. Only
  // one is in memory at a time, and `visit` may call the repository.
  void ForEach(uint32_t pid, uid_t caller, const std::function<void(StoredStream)>& visit) const;
  // Their ids alone, for which nothing is read from the disk.
  std::vector<uint64_t> ListIds(uint32_t pid, uid_t caller) const;
  // The streams, all at once.
  std::vector<StoredStream> List(uint32_t pid = 0, uid_t caller = 0) const;
  std::vector<StoredStream> ListUnended() const;
  // True if a process that is not listed cannot have been recorded here.
  bool HasEvictedNoStream() const;
  // Nothing unless the path is that of a chunk in a stream or a snapshot.
  std::optional<uid_t> OwnerOfChunk(const std::string& path) const;

  // An account lasts as long as the repository.
  Account& AccountOf(uid_t owner);
  std::vector<uid_t> ListAccounts() const;

  // Evicts what it must, and then appends. `totals` are the chunk's with these records. If it
  // throws, the records are not in the repository, and the chunk takes no more.
  void Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
              const tfin::ChunkTotals& totals, bool seals);
  // No two chunks of a stream get the same, so it names the chunk.
  model::Nanos TakeChunkStart(uint64_t id);
  // `on_final` is called by the thread that wrote the chunk, and must be quick. It may call the
  // repository, but not subscribe. The subscription ends before the repository does.
  ChunkSubscription Subscribe(OnFinalChunk on_final);

  // Takes a sealed chunk, and writes it as soon as the disk lets it. Beyond kMaxQueuedBytes, chunks
  // are discarded and counted.
  void Queue(uint64_t id, std::string chunk, const tfin::ChunkTotals& totals);
  // The same for a chunk that is made of this batch.
  void QueueBatch(model::Chunk chunk, const model::Batch& batch);
  // Whether something of the stream waits for the disk.
  bool IsBehind(uint64_t id) const;

  // Records the stream's chunks that have been deleted as a loss.
  void Audit(uint64_t id);
  // Records a gap unless the block with this serial, which an earlier daemon wrote, is there.
  void ExpectSerial(uint64_t id, uint64_t serial);

  // Gives its number; 0 in a repository that is not durable. Until it is complete, it keeps every
  // chunk that touches the window from being lost. The end of the stream completes it.
  uint64_t BeginSnapshot(uint64_t id, const std::string& reason, model::Nanos time,
                         model::TimeRange window);
  void UpdateSnapshot(uint64_t number, const StoredStream& stream, const std::string& open_calls,
                      bool completes);
  // Those that `caller` may use, oldest first; for a number of 0, all.
  std::vector<control::Snapshot> ListSnapshots(uint64_t only = 0, uid_t caller = 0) const;
  // Those of this stream that are not complete.
  std::vector<control::Snapshot> ListPendingSnapshots(uint64_t stream) const;
  bool RemoveSnapshot(uint64_t number, uid_t caller);

 private:
  struct Parts;
  const std::unique_ptr<Parts> parts_;
};

}  // namespace tailfin::daemon
