#include "daemon/store/stream_index.hpp"

#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "common/process/guests.hpp"

namespace tailfin::daemon::store {
namespace {

// Sizes within a factor of four are alike. Few bits of the name are used, so that a user who runs
// thousands of different programs has few groups all the same.
uint32_t GroupKeyOf(std::string_view program, uint64_t room) {
  constexpr uint32_t kNames = 128;
  const auto size_class = static_cast<uint32_t>(std::bit_width(room)) / 2;
  return size_class * kNames + XXH3_64bits(program.data(), program.size()) % kNames;
}

}  // namespace

uint64_t StreamIndex::Put(const Standing& standing) {
  Slot slot = SlotOf(standing.id);
  if (slot == 0) slot = Add(standing);
  Entry& entry = entries_[slot];
  Owner& owner = owners_.at(entry.owner);
  const uint64_t before = entry.room;
  const bool belongs_in_group = standing.has_ended && standing.room != 0;
  if (!belongs_in_group) LeaveGroup(owner, slot);
  SetRoom(owner, slot, standing.room);
  if (belongs_in_group && entry.is_in_group == 0) JoinGroup(owner, slot, standing.program);
  entry.has_ended = standing.has_ended ? 1 : 0;
  SetLiveWeight(owner, slot,
                standing.has_ended ? std::nullopt : std::optional(standing.evictable_room));
  if (standing.oldest) ScheduleExpiry(slot, *standing.oldest);
  return before;
}

uint64_t StreamIndex::Erase(uint64_t id) {
  const Slot slot = SlotOf(id);
  if (slot == 0) return 0;
  Entry& entry = entries_[slot];
  Owner& owner = owners_.at(entry.owner);
  const uint64_t before = entry.room;
  LeaveGroup(owner, slot);
  SetLiveWeight(owner, slot, std::nullopt);
  SetRoom(owner, slot, 0);
  if (--owner.streams == 0) owners_.erase(entry.owner);
  Unlink(&Entry::by_pid, by_pid_[BucketOf(entry.pid)], slot);
  Slot* link = &by_id_[BucketOf(id)];
  while (*link != slot) link = &entries_[*link].next_by_id;
  *link = entry.next_by_id;
  entry = {};
  entry.next_by_id = std::exchange(first_unused_, slot);
  --size_;
  return before;
}

void StreamIndex::MoveToBack(uint64_t id) {
  const Slot slot = SlotOf(id);
  const Entry& entry = entries_[slot];
  if (entry.is_in_group == 0) return;
  Group& group = owners_.at(entry.owner).groups.at(entry.group);
  Unlink(&Entry::in_group, group.oldest, slot);
  Link(&Entry::in_group, group.oldest, slot);
}

std::optional<StreamIndex::Known> StreamIndex::Find(uint64_t id) const {
  const Entry& entry = entries_[SlotOf(id)];
  if (entry.is_used == 0) return std::nullopt;
  return Known{entry.pid, entry.owner, entry.has_ended != 0};
}

std::vector<uint64_t> StreamIndex::Select(uint32_t pid, uid_t caller) const {
  std::vector<Slot> slots;
  const auto consider = [&](Slot slot) {
    const Entry& entry = entries_[slot];
    if (entry.is_used != 0 && (pid == 0 || entry.pid == pid) && MayUse(caller, entry.owner)) {
      slots.push_back(slot);
    }
  };
  if (pid == 0) {
    for (Slot slot = 1; slot < entries_.size(); ++slot) consider(slot);
  } else if (const Slot first = by_pid_[BucketOf(pid)]; first != 0) {
    Slot slot = first;
    do {
      consider(slot);
    } while ((slot = entries_[slot].by_pid.next) != first);
  }
  return ByBeginning(std::move(slots));
}

std::vector<uint64_t> StreamIndex::SelectUnended() const {
  std::vector<Slot> slots;
  slots.reserve(live_weights_.size());
  for (const auto& [slot, weight] : live_weights_) slots.push_back(slot);
  return ByBeginning(std::move(slots));
}

std::vector<uint64_t> StreamIndex::SelectNext(size_t count) {
  constexpr size_t kMostLooks = 4096;  // Most entries may be unused.
  std::vector<uint64_t> ids;
  for (size_t looks = std::min(kMostLooks, entries_.size()); looks > 0 && ids.size() < count;
       --looks) {
    last_selected_ = (last_selected_ + 1) % entries_.size();
    if (entries_[last_selected_].is_used != 0) ids.push_back(entries_[last_selected_].id);
  }
  return ids;
}

std::map<uid_t, uint64_t> StreamIndex::RoomByOwner() const {
  std::map<uid_t, uint64_t> rooms;
  for (const auto& [user, owner] : owners_) rooms[user] = owner.room;
  return rooms;
}

std::optional<StreamIndex::Victim> StreamIndex::ChooseVictim(uid_t user) const {
  const auto found = owners_.find(user);
  if (found == owners_.end()) return std::nullopt;
  const Owner& owner = found->second;
  if (!owner.live_by_weight.empty()) {
    const auto& [weight, slot] = *owner.live_by_weight.rbegin();
    if (weight > owner.grouped_room) return Victim{entries_[slot].id, weight};
  }
  if (owner.groups.empty()) return std::nullopt;
  const Group& group = owner.groups.at(owner.groups_by_room.rbegin()->second);
  return Victim{entries_[group.oldest].id, owner.grouped_room};
}

std::optional<uint64_t> StreamIndex::FindSurplus() const {
  for (const auto& [user, owner] : owners_) {
    if (owner.grouped_streams <= kMaxEndedStreamsOfGuest || !IsGuest(user)) continue;
    const auto began = [&](const auto& group) { return entries_[group.second.oldest].began; };
    return entries_[std::ranges::min_element(owner.groups, {}, began)->second.oldest].id;
  }
  return std::nullopt;
}

std::optional<uint64_t> StreamIndex::TakeExpired(model::Nanos horizon) {
  while (!expiry_.empty() && model::Nanos{expiry_.front().first} * model::kSecond <= horizon) {
    std::ranges::pop_heap(expiry_, std::greater());
    const auto [oldest, slot] = expiry_.back();
    expiry_.pop_back();
    if (entries_[slot].oldest != oldest) continue;
    entries_[slot].oldest = kNever;
    return entries_[slot].id;
  }
  return std::nullopt;
}

StreamIndex::Slot StreamIndex::SlotOf(uint64_t id) const {
  Slot slot = by_id_[BucketOf(id)];
  while (slot != 0 && entries_[slot].id != id) slot = entries_[slot].next_by_id;
  return slot;
}

StreamIndex::Slot StreamIndex::Add(const Standing& standing) {
  if (size_ >= 2 * by_id_.size()) GrowBuckets();
  if (first_unused_ == 0) {
    entries_.emplace_back();
    first_unused_ = entries_.size() - 1;
  }
  const Slot slot = std::exchange(first_unused_, entries_[first_unused_].next_by_id);
  Entry& entry = entries_[slot];
  entry.id = standing.id;
  entry.began = standing.began;
  entry.is_used = 1;
  entry.pid = standing.pid;
  entry.owner = standing.owner;
  Chain(slot);
  ++owners_[standing.owner].streams;
  ++size_;
  return slot;
}

size_t StreamIndex::BucketOf(uint64_t key) const {
  return XXH3_64bits(&key, sizeof key) & (by_id_.size() - 1);
}

void StreamIndex::Chain(Slot slot) {
  Entry& entry = entries_[slot];
  entry.next_by_id = std::exchange(by_id_[BucketOf(entry.id)], slot);
  Link(&Entry::by_pid, by_pid_[BucketOf(entry.pid)], slot);
}

void StreamIndex::GrowBuckets() {
  by_id_.assign(2 * by_id_.size(), 0);
  by_pid_.assign(by_id_.size(), 0);
  for (Slot slot = 1; slot < entries_.size(); ++slot) {
    if (entries_[slot].is_used != 0) Chain(slot);
  }
}

// Puts the entry last.
void StreamIndex::Link(Ring Entry::*ring, Slot& first, Slot slot) {
  if (first == 0) {
    first = slot;
    entries_[slot].*ring = {slot, slot};
    return;
  }
  const Slot last = std::exchange((entries_[first].*ring).previous, slot);
  (entries_[last].*ring).next = slot;
  entries_[slot].*ring = {last, first};
}

void StreamIndex::Unlink(Ring Entry::*ring, Slot& first, Slot slot) {
  const auto [previous, next] = entries_[slot].*ring;
  (entries_[previous].*ring).next = next;
  (entries_[next].*ring).previous = previous;
  if (first == slot) first = next == slot ? 0 : next;
}

// Differences wrap here and below, so they may be negative.
void StreamIndex::SetRoom(Owner& owner, Slot slot, uint64_t room) {
  Entry& entry = entries_[slot];
  const uint64_t change = room - static_cast<uint64_t>(entry.room);
  entry.room = room;
  owner.room += change;
  if (entry.is_in_group != 0 && change != 0) AddToGroup(owner, entry.group, change);
}

// A stream stays in its group as it shrinks, so it goes whole before the next one pays.
void StreamIndex::JoinGroup(Owner& owner, Slot slot, std::string_view program) {
  Entry& entry = entries_[slot];
  entry.group = GroupKeyOf(program, entry.room);
  entry.is_in_group = 1;
  Link(&Entry::in_group, owner.groups[entry.group].oldest, slot);
  AddToGroup(owner, entry.group, entry.room);
  ++owner.grouped_streams;
}

void StreamIndex::LeaveGroup(Owner& owner, Slot slot) {
  Entry& entry = entries_[slot];
  if (entry.is_in_group == 0) return;
  entry.is_in_group = 0;
  Unlink(&Entry::in_group, owner.groups.at(entry.group).oldest, slot);
  AddToGroup(owner, entry.group, 0 - static_cast<uint64_t>(entry.room));
  --owner.grouped_streams;
}

void StreamIndex::AddToGroup(Owner& owner, uint32_t key, uint64_t change) {
  Group& group = owner.groups.at(key);
  owner.groups_by_room.erase({group.room, key});
  group.room += change;
  owner.grouped_room += change;
  if (group.oldest != 0) {
    owner.groups_by_room.emplace(group.room, key);
  } else {
    owner.groups.erase(key);
  }
}

void StreamIndex::SetLiveWeight(Owner& owner, Slot slot, std::optional<uint64_t> weight) {
  if (const auto known = live_weights_.find(slot); known != live_weights_.end()) {
    if (known->second == weight) return;
    owner.live_by_weight.erase({known->second, slot});
    live_weights_.erase(known);
  }
  if (!weight) return;
  live_weights_.emplace(slot, *weight);
  owner.live_by_weight.emplace(*weight, slot);
}

// A time that has become later is left as it is. The stream is then looked at once in vain.
void StreamIndex::ScheduleExpiry(Slot slot, model::Nanos oldest) {
  const auto next_second =
      static_cast<Seconds>(std::clamp<model::Nanos>(oldest / model::kSecond + 1, 0, kNever - 1));
  if (next_second >= entries_[slot].oldest) return;
  entries_[slot].oldest = next_second;
  if (expiry_.size() < 2 * entries_.size()) {
    expiry_.emplace_back(next_second, slot);
    std::ranges::push_heap(expiry_, std::greater());
    return;
  }
  expiry_.clear();  // Most of it is stale.
  for (Slot each = 1; each < entries_.size(); ++each) {
    if (entries_[each].oldest != kNever) expiry_.emplace_back(entries_[each].oldest, each);
  }
  std::ranges::make_heap(expiry_, std::greater());
}

std::vector<uint64_t> StreamIndex::ByBeginning(std::vector<Slot> slots) const {
  std::ranges::sort(slots, {},
                    [&](Slot slot) { return std::pair(entries_[slot].began, entries_[slot].id); });
  std::vector<uint64_t> ids;
  ids.reserve(slots.size());
  for (const Slot slot : slots) ids.push_back(entries_[slot].id);
  return ids;
}

}  // namespace tailfin::daemon::store
