// The files of every stream, under one budget. Thread-safe.
//
//   repository/PID-STREAM/stream        who it is: a control.Stream message, with a checksum
//                         definitions   the journal, while the stream lasts
//                         START.tfin    a chunk
//   snapshots/sNUMBER/snapshot          a control.Snapshot message
//                     START.tfin        a link to a chunk
#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "common/base/file.hpp"
#include "common/process/guests.hpp"
#include "daemon/store/account.hpp"
#include "format/model/loss.hpp"
#include "format/model/sink.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::control {
class Snapshot;
class Stream;
}  // namespace tailfin::control

namespace tailfin::daemon {

struct Limits {
  uint64_t budget = 1 << 30;
  model::Nanos keep = 24 * 3600 * model::kSecond;
  std::optional<uint64_t> min_free;
  model::Nanos rotate = 30 * model::kSecond;
  uint64_t chunk_size = 16 << 20;
};

struct StreamIdentity {
  model::Process process;
  std::string boot;
  uint64_t process_start = 0;
  model::Nanos began = 0;
  bool is_outside = false;
  uid_t owner = geteuid();
};

struct StoredChunk {
  uint64_t size = 0;
  model::TimeRange range = model::TimeRange::Empty();
  uint64_t events = 0;
  uint64_t dropped = 0;
  uint64_t last_serial = 0;
  bool is_sealed = false;
  uint64_t appends = 0;

  bool IsWorthRepacking() const;
};

// A sealed chunk that the disk has refused.
struct QueuedChunk {
  StoredChunk facts;
  std::shared_ptr<const std::string> bytes;
};

// No `stream` file is larger.
inline constexpr uint64_t kStreamFileSize = 2048;
// For all streams together.
inline constexpr uint64_t kMaxQueuedBytes = 32 << 20;
inline constexpr std::string_view kChunkIsMissing = "a chunk was deleted or cut short";

struct StoredStream {
  StreamIdentity identity;
  std::string folder;
  std::string settings = {};
  model::Nanos ended = 0;
  uint64_t evicted_events = 0;
  model::Nanos evicted_until = 0;
  bool is_sampled = false;  // From outside, at present.
  uint64_t chunk_bytes = 0;
  uint64_t other_bytes = 0;
  std::map<model::Nanos, StoredChunk> chunks = {};  // By start.
  model::Nanos last_chunk_start = 0;
  model::Nanos last_read_chunk = 0;  // A reader has been told of it, and of those before it.
  bool is_saved = false;             // Its file `stream` is up to date.
  // What is not on disk yet. The losses have a cause each, which is a literal.
  std::list<QueuedChunk> queued = {};
  uint64_t queued_bytes = 0;
  std::vector<model::Loss> losses = {};

  bool is_behind() const { return !queued.empty() || !losses.empty(); }
  std::string UnwrittenChunks() const;
  void AddLoss(const model::Loss& loss);
  // The present, unless the clock has been set back: eviction goes by this order.
  model::Nanos TakeChunkStart();
  std::string IdentityPath() const { return folder + "/stream"; }
  std::string ChunkPath(model::Nanos start) const;
  std::string JournalPath() const { return folder + "/definitions"; }
  uint64_t LastSerial() const;
  model::Nanos LastEvent() const;
  void Describe(control::Stream& message, bool with_chunks) const;
};

uid_t OwnerOf(const control::Stream& message);

class Repository {
 public:
  // Takes over what an earlier daemon left, sealing its open chunks; throws if that one still runs.
  // Chunks of a repository that is not `durable` are never synced.
  Repository(std::string folder, const Limits& limits, bool durable);
  ~Repository();

  const std::string& folder() const { return folder_; }
  Limits limits() const;
  void SetLimits(const Limits& limits);
  uint64_t bytes() const;

  void AddStream(const StreamIdentity& identity, const std::string& settings = "",
                 bool is_sampled = false);
  // For a stream that was given up, and whose agent has come back after all.
  void ReopenStream(uint64_t id);
  void SetSettings(uint64_t id, const std::string& settings, bool is_sampled);
  // Before the journal grows to `size`. Throws if the disk is full.
  void ReserveJournal(uint64_t id, uint64_t size);
  void SetJournalSize(uint64_t id, uint64_t size);
  // A stream that has no chunk is forgotten.
  void EndStream(uint64_t id, model::Nanos time);
  std::optional<StoredStream> Find(uint64_t id) const;
  // The same for one who will open its chunks: their files then only grow, or go.
  std::optional<StoredStream> FindToRead(uint64_t id);
  // Those that `caller` may use, oldest first; for a pid of 0, those of every process.
  std::vector<StoredStream> List(uint32_t pid = 0, uid_t caller = 0) const;
  // Nothing unless the path is that of a chunk in a stream or a snapshot.
  std::optional<uid_t> OwnerOfChunk(const std::string& path) const;

  // An account lasts as long as the repository.
  Account& AccountOf(uid_t owner);
  std::vector<uid_t> ListAccounts() const;

  // Evicts what it must, and then appends. `totals` are the chunk's with these records. If it
  // throws, the records are not in the repository, and the chunk takes no more.
  void Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
              const tfin::ChunkTotals& totals, bool seals);
  model::Nanos TakeChunkStart(uint64_t id);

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
  uint64_t BeginSnapshot(uint64_t stream, const std::string& reason, model::Nanos time,
                         model::TimeRange window);
  void UpdateSnapshot(uint64_t number, const StoredStream& stream, const std::string& open_calls,
                      bool completes);
  // Those that `caller` may use, oldest first; for a number of 0, all.
  std::vector<control::Snapshot> ListSnapshots(uint64_t only = 0, uid_t caller = 0) const;
  bool RemoveSnapshot(uint64_t number, uid_t caller);

 private:
  using ChunkKey = std::pair<uint64_t, model::Nanos>;  // Stream and start.

  std::string SnapshotFolder(uint64_t number) const;
  void LoadSnapshots();
  void Collect(control::Snapshot& snapshot, const StoredStream& stream,
               const std::string& open_calls = "");
  void CollectPending(const StoredStream& stream);
  void CountSnapshotBytes();
  std::vector<uint64_t> SnapshotsOf(uid_t owner) const;
  void DropSnapshot(uint64_t number);

  void EvictUntilRoomFor(uint64_t size);
  bool EvictFrom(uid_t owner, uint64_t share);
  StoredStream* ChooseVictim(uid_t owner);
  void EvictSurplusStreams();

  void LimitDefinitions(uid_t owner);
  void Load(const std::string& folder);
  void LoadChunk(StoredStream& stream, model::Nanos start);
  void Save(StoredStream& stream) const;
  void SaveChanged();

  bool WriteOldestUnwritten(StoredStream& stream);
  void WriteUnwritten(std::unique_lock<std::mutex>& lock);
  StoredChunk Dequeue(StoredStream& stream);
  void DiscardQueuedChunk();
  void GiveUpUnwritten(StoredStream& stream);

  void Audit(StoredStream& stream);
  void AuditNextStreams();
  void AuditSnapshots();
  void Lose(StoredStream& stream, model::Nanos start);

  StoredChunk* FindUnread(const ChunkKey& key);
  bool MakeRoomForDraft(uint64_t size);
  void Repack(const ChunkKey& key, std::unique_lock<std::mutex>& lock);
  void RepackSealed(std::unique_lock<std::mutex>& lock);

  static void WriteChunk(const std::string& path, uint64_t size_before, std::string_view records);
  uint64_t Shortfall(uint64_t size) const;
  StoredChunk Remove(StoredStream& stream, model::Nanos start);
  void MakeRoom(uint64_t size);
  void Forget(StoredStream& stream, model::Nanos start);
  void RemoveIfSpent(StoredStream& stream);
  void Expire();
  void Maintain();

  const std::string folder_;
  const bool durable_;
  const File lock_;
  mutable std::mutex mutex_;
  Limits limits_;
  std::map<uint64_t, StoredStream> streams_;
  uint64_t bytes_ = 0;         // With the writes that are under way.
  uint64_t most_history_ = 0;  // The most that `bytes_` has been, without the snapshots' part.
  uint64_t queued_bytes_ = 0;
  uint64_t last_audited_ = 0;
  std::map<uint64_t, std::shared_ptr<control::Snapshot>> snapshots_;
  uint64_t last_snapshot_ = 0;
  // For each user who has snapshots, the part of `bytes_` that only those hold.
  std::map<uid_t, uint64_t> snapshot_bytes_;
  std::map<uid_t, Account> accounts_;
  std::set<ChunkKey> held_chunks_;  // By snapshots.
  std::vector<ChunkKey> to_repack_;
  std::vector<std::string> unsynced_;
  bool stopping_ = false;
  std::condition_variable stop_signal_;
  std::thread maintenance_;
};

}  // namespace tailfin::daemon
