// Every stream of the repository in about 70 bytes each: enough to find it by id or pid, and to
// choose what is evicted or expires next, without reading the disk or looking at all streams.
//
// The entries lie in one array and are chained by their positions. Nodes of the standard containers
// would take five times as much, and would pin the pages around them. It is not thread-safe.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "format/model/time.hpp"

namespace tailfin::daemon::store {

// What a stream tells the index after each change.
struct Standing {
  uint64_t id = 0;
  uint32_t pid = 0;
  uid_t owner = 0;
  model::Nanos began = 0;
  std::string_view program = {};
  bool has_ended = false;
  uint64_t room = 0;
  uint64_t evictable_room = 0;
  std::optional<model::Nanos> oldest =
      {};  // The time from which `--keep` counts for its next part.
};

class StreamIndex {
 public:
  struct Known {
    uint32_t pid;
    uid_t owner;
    bool has_ended;
  };
  struct Victim {
    uint64_t id;
    uint64_t weight;  // The room of the stream, or of all that it stands for.
  };

  // These give the room that the stream had before.
  uint64_t Put(const Standing& standing);
  uint64_t Erase(uint64_t id);
  // Makes a stream that has ended the last of its kind to be evicted.
  void MoveToBack(uint64_t id);

  std::optional<Known> Find(uint64_t id) const;
  // Those that `caller` may use, in the order in which they began; for a pid of 0, of every
  // process.
  std::vector<uint64_t> Select(uint32_t pid, uid_t caller) const;
  std::vector<uint64_t> SelectUnended() const;
  // Goes round all streams, a few with each call.
  std::vector<uint64_t> SelectNext(size_t count);
  size_t live_count() const { return live_weights_.size(); }
  size_t ended_count() const { return size_ - live_weights_.size(); }
  std::map<uid_t, uint64_t> RoomByOwner() const;

  // The living stream with the most room pays. Ended streams count as one, so that many small ones
  // cannot crowd out the living. Among those, runs of one program that are of like size are a
  // group, and the group with the most room pays with its oldest. So a program that is started
  // again and again displaces only its own earlier runs.
  std::optional<Victim> ChooseVictim(uid_t user) const;
  // The oldest ended stream of a guest who has more than kMaxEndedStreamsOfGuest.
  std::optional<uint64_t> FindSurplus() const;
  // A stream that may hold something from before `horizon`. It is not given again until its next
  // Put.
  std::optional<uint64_t> TakeExpired(model::Nanos horizon);

 private:
  using Slot = uint32_t;  // A position in `entries_`. The first is unused, so 0 means none.
  using Seconds = uint32_t;
  static constexpr Seconds kNever = UINT32_MAX;

  struct Ring {
    Slot previous = 0;
    Slot next = 0;
  };
  struct Entry {
    uint64_t id = 0;
    model::Nanos began = 0;
    uint64_t room : 48 = 0;
    uint64_t group : 13 = 0;
    uint64_t is_used : 1 = 0;
    uint64_t has_ended : 1 = 0;
    uint64_t is_in_group : 1 = 0;
    uint32_t pid = 0;
    uid_t owner = 0;
    Seconds oldest = kNever;  // As `expiry_` has it.
    Slot next_by_id = 0;      // In an unused entry, the next unused one.
    Ring by_pid;
    Ring in_group;
  };
  static_assert(sizeof(Entry) == 56);

  struct Group {
    Slot oldest = 0;
    uint64_t room = 0;
  };
  struct Owner {
    size_t streams = 0;
    uint64_t room = 0;
    std::set<std::pair<uint64_t, Slot>> live_by_weight;
    size_t grouped_streams = 0;
    uint64_t grouped_room = 0;
    std::map<uint32_t, Group> groups;
    std::set<std::pair<uint64_t, uint32_t>> groups_by_room;
  };

  Slot SlotOf(uint64_t id) const;
  Slot Add(const Standing& standing);
  size_t BucketOf(uint64_t key) const;
  void Chain(Slot slot);
  void GrowBuckets();
  void Link(Ring Entry::*ring, Slot& first, Slot slot);
  void Unlink(Ring Entry::*ring, Slot& first, Slot slot);
  void SetRoom(Owner& owner, Slot slot, uint64_t room);
  void JoinGroup(Owner& owner, Slot slot, std::string_view program);
  void LeaveGroup(Owner& owner, Slot slot);
  static void AddToGroup(Owner& owner, uint32_t key, uint64_t change);
  void SetLiveWeight(Owner& owner, Slot slot, std::optional<uint64_t> weight);
  void ScheduleExpiry(Slot slot, model::Nanos oldest);
  std::vector<uint64_t> ByBeginning(std::vector<Slot> slots) const;

  std::vector<Entry> entries_{1};
  size_t size_ = 0;
  Slot first_unused_ = 0;
  Slot last_selected_ = 0;
  std::vector<Slot> by_id_ = std::vector<Slot>(64);
  std::vector<Slot> by_pid_ = std::vector<Slot>(64);
  std::unordered_map<Slot, uint64_t> live_weights_;  // Of every stream that has not ended.
  std::map<uid_t, Owner> owners_;
  // A heap with the earliest first. An element is stale once its entry has another time.
  std::vector<std::pair<Seconds, Slot>> expiry_;
};

}  // namespace tailfin::daemon::store
