#include "daemon/store/evictor.hpp"

#include <algorithm>
#include <functional>

#include "common/base/error.hpp"

namespace tailfin::daemon::store {
namespace {

constexpr size_t kEvictionsInRound = 64;

}  // namespace

Budget::Reservation Evictor::MakeLittleRoom(uint64_t room) {
  constexpr size_t kMostSteps = 16;
  Budget::Reservation reservation(budget_, room);
  EvictForBudget(room, kMostSteps);
  return reservation;
}

std::optional<Budget::Reservation> Evictor::MakeRoom(uint64_t room, uint64_t size) {
  Budget::Reservation reservation(budget_, room);
  EvictForBudget(room, SIZE_MAX);
  if (room != 0) most_history_ = std::max<uint64_t>(most_history_, HistoryRoom());
  const uint64_t wanted = site_.RoomFor(size) + site_.block_size;
  for (uint64_t freed = 0; freed < wanted;) {
    const uint64_t shortfall = budget_.Shortfall(size);
    if (shortfall == 0) break;
    const std::optional<uint64_t> step = MayEvictForDisk(shortfall) ? EvictOne() : std::nullopt;
    if (!step) return std::nullopt;
    freed += *step;
    is_short_of_disk_ = true;
  }
  return reservation;
}

void Evictor::EvictForBudget(uint64_t room, size_t most_steps) {
  Mutex::AssertNoneHeld();
  for (uint64_t freed = 0; freed < room && most_steps-- > 0 && budget_.IsExceededForWriters();) {
    const std::optional<uint64_t> step = EvictOne();
    if (!step) return;
    freed += *step;
    catalog_.SumUpEmptied();
  }
}

// On a disk smaller than the budget, the old makes way for the new. But when something else fills
// the disk, the history of that is wanted, so half of it stays.
bool Evictor::MayEvictForDisk(uint64_t shortfall) {
  return shortfall + std::min<uint64_t>(most_history_, budget_.limits().budget) / 2 <=
         HistoryRoom();
}

uint64_t Evictor::HistoryRoom() const {
  uint64_t room = budget_.used();
  for (const auto& [owner, taken] : snapshots_.RoomByOwner()) room -= std::min(room, taken);
  return room;
}

bool Evictor::EvictExcess() {
  for (size_t step = 0; step < kEvictionsInRound; ++step) {
    catalog_.SumUpEmptied();
    if (is_short_of_disk_) {
      const uint64_t shortfall = budget_.Shortfall(0);
      if (shortfall == 0 || !MayEvictForDisk(shortfall)) is_short_of_disk_ = false;
    }
    // Every stream takes a little memory and lengthens each listing, for all users.
    if (const std::optional<uint64_t> surplus = catalog_.Ask(&StreamIndex::FindSurplus)) {
      EvictOldest(*surplus);
    } else if ((!budget_.IsExceeded() && !is_short_of_disk_) || !EvictOne()) {
      budget_.EndGraceUnlessExceeded();
      return false;
    }
  }
  return true;
}

bool Evictor::Expire() {
  const model::Nanos horizon = site_.clock.Now() - budget_.limits().keep;
  for (size_t step = 0; step < kEvictionsInRound; ++step) {
    const std::optional<uint64_t> id = catalog_.Ask(&StreamIndex::TakeExpired, horizon);
    if (!id) return false;
    EvictOldest(*id, horizon);
  }
  return true;
}

// The user who holds most pays.
std::optional<uint64_t> Evictor::EvictOne() {
  std::map<uid_t, uint64_t> rooms = catalog_.Ask(&StreamIndex::RoomByOwner);
  for (const auto& [owner, room] : snapshots_.RoomByOwner()) rooms[owner] += room;
  std::vector<std::pair<uid_t, uint64_t>> owners(rooms.begin(), rooms.end());
  std::ranges::sort(owners, std::greater(), &std::pair<uid_t, uint64_t>::second);
  try {
    for (const auto& [owner, room] : owners) {
      if (const std::optional<uint64_t> freed = EvictFrom(owner, room)) return freed;
    }
  } catch (const SystemError&) {
    return std::nullopt;  // Without descriptors no record can be read. The write fails too.
  }
  return std::nullopt;
}

// What another thread has just evicted frees nothing here, and the caller then chooses again.
std::optional<uint64_t> Evictor::EvictFrom(uid_t owner, uint64_t owner_room) {
  const std::optional<StreamIndex::Victim> stream = catalog_.Ask(&StreamIndex::ChooseVictim, owner);
  const std::optional<uint64_t> weight = stream ? std::optional(stream->weight) : std::nullopt;
  if (const std::optional<uint64_t> snapshot = snapshots_.ChooseVictim(owner, owner_room, weight)) {
    return snapshots_.Remove(*snapshot).value_or(0);
  }
  if (!stream) return std::nullopt;
  return EvictOldest(stream->id).value_or(0);
}

// The record is saved before the file goes, or the next daemon might take the chunk for a deleted
// one. ShrinkFolder takes the file away too.
std::optional<uint64_t> Evictor::EvictOldest(uint64_t id, std::optional<model::Nanos> horizon) {
  const StreamHandle handle = catalog_.Acquire(id);
  std::optional<StreamEdit> edit(std::in_place, handle);
  if (!*edit) return std::nullopt;
  Stream& stream = **edit;
  const StoredStream& state = stream.state();
  const std::optional<model::Nanos> oldest = stream.GetStanding().oldest;
  if (horizon && (!oldest || *oldest >= *horizon)) return std::nullopt;

  const uint64_t room_before = stream.Room();
  if (state.chunks.empty()) {
    if (stream.is_parked()) stream.ForgetLosses();
    stream.GiveUpFolder();
    return room_before - stream.Room();
  }
  const model::Nanos start = state.chunks.begin()->first;
  const std::string path = state.ChunkPath(start);
  const uint64_t chunk_room = site_.RoomFor(state.chunks.begin()->second.size);
  snapshots_.TakeOver(stream, start);
  const uint64_t kept_by_snapshots = snapshots_.Holds(id, start) ? chunk_room : 0;
  stream.CountAsEvicted(start);
  stream.Save();
  if (state.chunks.empty()) {
    RemoveFile(path);
    if (!horizon && !stream.is_parked()) stream.GiveUpFolder();
    return room_before - std::min(room_before, stream.Room() + kept_by_snapshots);
  }
  stream.ShrinkFolder();
  const uint64_t freed = room_before - std::min(room_before, stream.Room() + kept_by_snapshots);
  // Removing a file takes long. Without the lock, the stream can be written to meanwhile.
  const Budget::Reservation until_removed(budget_, chunk_room - kept_by_snapshots);
  edit.reset();
  RemoveFile(path);
  return freed;
}

}  // namespace tailfin::daemon::store
