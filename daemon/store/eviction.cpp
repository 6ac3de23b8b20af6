// What gives way when the budget is spent: first the user who holds most is chosen, and then what
// of theirs is worth least.
#include <algorithm>

#include "daemon/store/repository.hpp"

namespace tailfin::daemon {

void Repository::EvictUntilRoomFor(uint64_t size) {
  bool has_evicted = false;
  while (bytes_ + size > limits_.budget) {
    std::map<uid_t, uint64_t> bytes_by_owner = snapshot_bytes_;
    for (const auto& [id, stream] : streams_) {
      bytes_by_owner[stream.identity.owner] += stream.chunk_bytes + stream.other_bytes;
    }
    std::vector<std::pair<uid_t, uint64_t>> owners(bytes_by_owner.begin(), bytes_by_owner.end());
    std::ranges::sort(owners, std::greater(), &std::pair<uid_t, uint64_t>::second);
    const uint64_t share = limits_.budget / std::max<size_t>(owners.size(), 1);
    const auto gives_way = [&](const auto& owner) { return EvictFrom(owner.first, share); };
    if (std::ranges::none_of(owners, gives_way)) break;
    has_evicted = true;
  }
  // The next daemon must not take these chunks for deleted ones.
  if (has_evicted) SaveChanged();
}

// Snapshots go after all other history, but may not take the room that open chunks need.
bool Repository::EvictFrom(uid_t owner, uint64_t share) {
  StoredStream* const victim = ChooseVictim(owner);
  const bool is_history = victim != nullptr && victim->chunks.begin()->second.is_sealed;
  if (!is_history && snapshot_bytes_.contains(owner) &&
      (victim == nullptr || snapshot_bytes_.at(owner) > share / 2)) {
    DropSnapshot(SnapshotsOf(owner).front());
    return true;
  }
  if (victim == nullptr) return false;
  Forget(*victim, victim->chunks.begin()->first);
  RemoveIfSpent(*victim);
  return true;
}

// The stream with the most bytes pays. Ended streams count as one, so that many small ones cannot
// crowd out the living; of those the oldest pays, unless one has a quarter of their bytes.
StoredStream* Repository::ChooseVictim(uid_t owner) {
  StoredStream *largest_live = nullptr, *largest_ended = nullptr, *oldest_ended = nullptr;
  uint64_t ended_bytes = 0;
  for (auto& [id, stream] : streams_) {
    if (stream.chunks.empty() || stream.identity.owner != owner) continue;
    StoredStream*& largest = stream.ended == 0 ? largest_live : largest_ended;
    if (largest == nullptr || stream.chunk_bytes > largest->chunk_bytes) largest = &stream;
    if (stream.ended == 0) continue;
    ended_bytes += stream.chunk_bytes + stream.other_bytes;
    if (oldest_ended == nullptr || stream.ended < oldest_ended->ended) oldest_ended = &stream;
  }
  if (largest_ended == nullptr) return largest_live;
  if (largest_live != nullptr && largest_live->chunk_bytes > ended_bytes) return largest_live;
  return largest_ended->chunk_bytes > ended_bytes / 4 ? largest_ended : oldest_ended;
}

// Every stream lengthens each eviction and listing, for all users.
void Repository::EvictSurplusStreams() {
  std::map<uid_t, std::vector<StoredStream*>> ended_by_guest;
  for (auto& [id, stream] : streams_) {
    const uid_t owner = stream.identity.owner;
    if (stream.ended != 0 && IsGuest(owner)) ended_by_guest[owner].push_back(&stream);
  }
  for (auto& [owner, ended] : ended_by_guest) {
    if (ended.size() <= kMaxEndedStreamsOfGuest) continue;
    std::ranges::sort(ended, {}, &StoredStream::ended);
    ended.resize(ended.size() - kMaxEndedStreamsOfGuest);
    for (StoredStream* const stream : ended) {
      while (!stream->chunks.empty()) Forget(*stream, stream->chunks.begin()->first);
      RemoveIfSpent(*stream);
    }
  }
}

}  // namespace tailfin::daemon
