// A snapshot is a folder of hard links to its stream's chunks, so taking one copies nothing. A
// chunk counts once against the budget: for its stream while that has it, and then for the
// snapshots.
//
// A snapshot gains chunks only under its stream's folder lock, so none of them is evicted, repacked
// or merged in the middle of that.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "daemon/store/catalog.hpp"

namespace tailfin::control {
class Snapshot;
}

namespace tailfin::daemon::store {

class Snapshots {
 public:
  Snapshots(const Site& site, Budget& budget)
      : site_(site), budget_(budget), root_(site.Beside("snapshots")) {}

  // Takes over what an earlier daemon left, after the catalog has.
  void Load(Catalog& catalog);

  // ---- These need the stream's folder lock.

  uint64_t Begin(const Stream& stream, const std::string& reason, model::Nanos time,
                 model::TimeRange window);
  // `open_calls` fit the stream as `seen` shows it: in a later state they may have ended.
  void Update(uint64_t number, const Stream& stream, const StoredStream& seen,
              const std::string& open_calls, bool completes);
  // For a stream that has ended, and whose last chunk therefore has its open calls. What the disk
  // has not taken goes into the snapshot's own file.
  void CompleteAll(const Stream& stream);
  // Before the stream loses a chunk: the snapshots that want it take it, and its room is theirs.
  void TakeOver(const Stream& stream, model::Nanos start);
  // The same for the chunks that a stream has lost while it was not in memory.
  void TakeOverMissing(const Stream& stream);

  // ---- These need no lock.

  // A chunk that a snapshot holds must keep its very file.
  bool Holds(uint64_t stream, model::Nanos start) const;
  // Those that `caller` may use, oldest first; for a number of 0, all.
  std::vector<control::Snapshot> List(uint64_t only, uid_t caller) const;
  std::vector<control::Snapshot> ListPending(uint64_t stream) const;
  std::optional<uid_t> OwnerOf(uint64_t number) const;
  std::string FolderOf(uint64_t number) const;
  // Gives the room that it has freed; nothing if there is no such snapshot.
  std::optional<uint64_t> Remove(uint64_t number);

  // The room that only snapshots take.
  std::map<uid_t, uint64_t> RoomByOwner() const;
  // The snapshot that should go before the owner's history does, if any. The owner takes
  // `owner_room` in all, and would otherwise lose from a stream of `history_weight`.
  std::optional<uint64_t> ChooseVictim(uid_t user, uint64_t owner_room,
                                       std::optional<uint64_t> history_weight) const;
  // The snapshot that has to go because the owner has too many.
  std::optional<uint64_t> FindSurplus(uid_t user) const;
  // The files that have been written since the last call.
  std::vector<std::string> TakeUnsynced();

 private:
  using Message = std::shared_ptr<const control::Snapshot>;
  using ChunkKey = std::pair<uint64_t, model::Nanos>;  // Stream and start.
  using ProgramKey = std::pair<uid_t, std::string>;

  struct Entry {
    Message message;    // It is replaced and never changed, so it can be copied outside the lock.
    uint64_t room = 0;  // Of its folder and its file `snapshot`.
  };
  // A chunk that one or more snapshots have.
  struct Hold {
    size_t holders = 0;
    uint64_t room = 0;  // 0 while the stream pays for it.
    ProgramKey payer;
  };
  // A chunk that a snapshot has gained, or has more of.
  struct Link {
    model::Nanos start;
    bool is_new;
    uint64_t room;  // 0 if the file is the stream's too.
  };
  struct Program {
    uint64_t room = 0;
    std::set<uint64_t> numbers;
  };
  struct Owner {
    uint64_t room = 0;
    size_t count = 0;
    std::map<std::string, Program> programs;
  };

  void LoadOne(uint64_t number, Catalog& catalog);
  void CatchUp(uint64_t number, const StreamHandle& handle);
  Message Find(uint64_t number) const;
  std::vector<Message> FindPending(uint64_t stream) const;
  void Collect(control::Snapshot snapshot, const Stream& stream, const StoredStream& seen,
               const std::string& open_calls);
  uint64_t Save(const control::Snapshot& snapshot);
  // False if it has been removed since it was found.
  bool Install(control::Snapshot snapshot, uint64_t room, const std::vector<Link>& links,
               bool is_new);
  void Recount(const ProgramKey& payer, uint64_t before, uint64_t after);

  const Site& site_;
  Budget& budget_;
  const std::string root_;
  mutable Mutex mutex_{LockRank::kShared};
  std::map<uint64_t, Entry> entries_;
  uint64_t last_number_ = 0;
  std::set<std::pair<uint64_t, uint64_t>> pending_;  // Stream and number, of the incomplete ones.
  std::map<ChunkKey, Hold> holds_;
  std::map<uid_t, Owner> owners_;
  std::vector<std::string> unsynced_;
};

}  // namespace tailfin::daemon::store
