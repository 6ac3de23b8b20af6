// One stream that is in memory: what is known of it, and the files in its folder.
//
// It has two locks. Whoever changes anything holds the folder lock, through a StreamEdit, and may
// use the disk under it. The state lock is taken in addition for the moment in which the
// StoredStream changes, so a reader who takes that lock alone never waits for the disk.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "daemon/store/lock.hpp"
#include "daemon/store/recovery.hpp"
#include "daemon/store/stream_index.hpp"

namespace tailfin::daemon::store {

class Stream {
 public:
  Stream(const Site& site, uint32_t pid, uint64_t id);

  uint64_t id() const { return id_; }
  const std::string& folder() const { return state_.folder; }

  // ---- These take the state lock themselves.

  StoredStream Copy() const;
  // The same for a reader, who relies on the bytes of the listed chunks from now on.
  // It waits while a chunk's file is being replaced.
  StoredStream CopyToRead();
  bool IsKnownToReader(model::Nanos start) const;
  // The present, unless the clock has been set back: eviction goes by this order.
  model::Nanos TakeChunkStart();
  // How much more room the stream needs to add `size` bytes to the chunk with this start.
  uint64_t GrowthFor(model::Nanos start, uint64_t size) const;
  // About the size of the next thing that waits for the disk; nothing if the stream is not behind.
  std::optional<uint64_t> NextUnwrittenSize() const;
  size_t CountFiles() const;
  // This one takes the folder lock.
  uint64_t JournalRoom();

  // ---- The rest needs the folder lock.

  Mutex& folder_lock() { return folder_lock_; }
  const StoredStream& state() const {
    folder_lock_.AssertHeld();
    return state_;
  }
  const StoredChunk* FindChunk(model::Nanos start) const;
  const std::set<model::Nanos>& open_chunks() const { return open_chunks_; }
  bool is_removed() const { return is_removed_; }

  // One of these three comes first.
  void Begin(const StreamIdentity& identity, const std::string& settings, bool is_sampled);
  void SetLabels(const settings::Labels& labels);
  void AddRule(const std::string& selector);
  void SetEnding(const std::string& ending);
  void Adopt(Recovered recovered);
  // For a stream that has left memory. One whose folder has gone meanwhile is removed. False if its
  // record was of no use, so that chunks may have gone unnoticed.
  bool Reload(uid_t owner);
  // The starts of the chunks that recovery has sealed.
  std::vector<model::Nanos> TakeNewlySealed() { return std::exchange(newly_sealed_, {}); }

  void SetSettings(const std::string& settings, bool is_sampled);
  // A time of 0 takes the end back.
  void SetEnd(model::Nanos time);
  // In a repository that is not durable, a stream gets a file `stream` only in order to leave
  // memory.
  void KeepRecord();

  // Adds bytes to a chunk's file, which it makes if `size_before` is 0. Throws SystemError.
  void WriteChunk(model::Nanos start, uint64_t size_before, std::string_view records);
  void PutChunk(model::Nanos start, const StoredChunk& chunk);
  // Puts the file `draft` in the place of a chunk's, unless a reader has been told of that.
  bool ReplaceUnreadChunk(model::Nanos start, const std::string& draft, uint64_t size);
  // These two leave the file to the caller.
  void CountAsEvicted(model::Nanos start);
  void CountAsMissing(model::Nanos start);
  // In one step for readers: the chunks with these starts now lie behind those of `host`.
  void CountAsMerged(model::Nanos host, const std::vector<model::Nanos>& starts);

  void AddLoss(const StoredLoss& loss);
  void Enqueue(QueuedChunk chunk);
  // Gives the number of its events, without those that it tells of as lost already.
  uint64_t DiscardOldestQueued(std::string_view cause);
  // As WriteChunk, for the file that takes the first loss, or else the first queued chunk.
  void WriteNextOfBacklog(model::Nanos start, std::string_view bytes);
  // In one step for readers: the first loss, or else the first queued chunk, is now this file.
  void CountAsWritten(model::Nanos start, const StoredChunk& chunk);
  // Leaves the losses in the stream's record instead of a chunk, so that it can leave memory.
  // False if the record cannot be saved.
  bool Park();
  bool is_parked() const { return is_parked_; }
  void ForgetLosses();

  // It has ended, and nothing of it is left but the count of its evicted events.
  bool IsEmptied() const;
  // Takes over that count from another stream, which has been forgotten.
  void InheritEvicted(const StoredStream& other);
  void Forget() { is_removed_ = true; }

  void BeginJournalWrite(uint64_t size);
  void EndJournalWrite(uint64_t size);
  void WriteNote(const std::string& name, std::string_view bytes);
  void SetNoteRoom(uint64_t room);
  void NoteRecordIsMissing();

  // For a stream with no chunk, when the budget cannot even afford that. The folder comes back with
  // the stream's next write. One with a journal stays, since the events in shared memory need it.
  void GiveUpFolder();
  // Takes that back, so that the end of the edit saves the record.
  void AskForFolder() { has_given_up_folder_ = false; }
  bool has_given_up_folder() const { return has_given_up_folder_; }
  // A folder keeps the size that it had with the most files. This replaces one that is far too big.
  void ShrinkFolder();

  // Its record is out of date.
  void MarkChanged();
  // Writes the file `stream` if it is out of date. A failure leaves it to a later call.
  void Save();
  // Ends every edit: saves the stream, or removes it if it has ended and nothing of it is left.
  void Settle();
  bool is_saved() const { return is_saved_ || !keeps_record_; }
  uint64_t revision() const { return notes_.revision; }
  // A record without the chunks, for the reserve.
  std::string ShortRecord() const;
  // Whether its record says all that memory does.
  bool MayLeaveMemory() const;
  uint64_t Room() const;
  Standing GetStanding() const;

 private:
  void MarkChunksChanged();
  void NoteFolderIsMade();
  void RemoveFolder();
  void WriteRecord(bool lists_chunks);
  // These three need both locks.
  void Insert(model::Nanos start, const StoredChunk& chunk);
  StoredChunk Extract(model::Nanos start);
  StoredChunk PopQueued();

  const Site& site_;
  const uint32_t pid_;
  const uint64_t id_;
  Mutex folder_lock_{LockRank::kFolder};
  mutable Mutex state_lock_{LockRank::kState};

  // Changed under both locks, and so read under either.
  StoredStream state_;
  bool has_folder_ = false;

  // Under the state lock.
  model::Nanos last_chunk_start_ = 0;
  model::Nanos last_read_chunk_ = 0;  // A reader has been told of it, and of those before it.
  bool is_replacing_chunk_ = false;

  // Under the folder lock.
  RecordNotes notes_;
  std::set<model::Nanos> open_chunks_;
  std::vector<model::Nanos> newly_sealed_;
  uint64_t record_size_ = 0;
  uint64_t chunk_room_ = 0;
  uint64_t journal_room_ = 0;
  bool keeps_record_;
  bool is_saved_ = false;
  bool is_parked_ = false;
  bool is_removed_ = false;
  bool has_given_up_folder_ = false;
  bool is_writing_journal_ = false;
  bool may_shrink_folder_ = true;
};

}  // namespace tailfin::daemon::store
