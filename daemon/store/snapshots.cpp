#include "daemon/store/snapshots.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/text.hpp"
#include "common/process/guests.hpp"
#include "daemon/runtime/log.hpp"
#include "format/tfin/chunk_spans.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon::store {
namespace {

namespace fs = std::filesystem;

// A process that crashes in a loop must not fill the list.
constexpr size_t kMaxSnapshotsOfUser = 1000;
constexpr const char* kDiskWasFull = "the disk was full as it was taken";

model::Nanos StartOf(const control::Chunk& chunk) {
  return atoll(chunk.path().c_str() + (chunk.path().rfind('/') + 1));
}

// How much of this chunk the snapshot has; 0 if none.
uint64_t SizeIn(const control::Snapshot& snapshot, model::Nanos start) {
  const auto& chunks = snapshot.stream().chunks();
  const auto found = std::partition_point(
      chunks.begin(), chunks.end(), [&](const auto& chunk) { return StartOf(chunk) < start; });
  return found != chunks.end() && StartOf(*found) == start ? found->size() : 0;
}

bool Wants(const control::Snapshot& snapshot, const StoredChunk& chunk) {
  return chunk.range.Overlaps({snapshot.from(), snapshot.to()});
}

bool IsSameFile(const std::string& one, const std::string& other) {
  Mutex::AssertMayUseDisk();
  std::error_code missing;
  return fs::equivalent(one, other, missing);
}

// True if the file takes no room of its own. A chunk that was deleted by hand stays missing, and a
// dump then marks its time as lost.
bool LinkOrCopy(const std::string& from, const std::string& to) {
  if (LinkFile(from, to) || IsSameFile(from, to) || !SizeOf(from)) return true;
  fs::copy_file(from, to, fs::copy_options::overwrite_existing);
  return false;
}

// A chunk that was open has grown through the stream's own link. What an interrupted merge has put
// behind it is not the snapshot's.
uint64_t GrownSize(const control::Chunk& chunk) {
  const File file = OpenFile(chunk.path());
  const std::vector<tfin::ChunkSpan> spans = tfin::ListChunks(file, 0, file.Size());
  return std::max(chunk.size(), spans.empty() ? 0 : spans.front().end);
}

}  // namespace

void Snapshots::Load(Catalog& catalog) {
  catalog.OnRecovered([this](const Stream& stream) { TakeOverMissing(stream); });
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(root_, none_yet)) {
    const uint64_t number = strtoull(entry.path().filename().c_str() + 1, nullptr, 10);
    try {
      if (entry.path() != FolderOf(number)) throw Error("it is no snapshot");
      last_number_ = std::max(last_number_, number);
      LoadOne(number, catalog);
    } catch (const std::exception& error) {
      LogWarning("a folder is left alone",
                 {{"path", entry.path().native()}, {"cause", error.what()}});
    }
  }
}

// A full disk takes a snapshot's links, which need no room, but not the file that lists them. Links
// that nothing lists would stay for ever, outside the budget.
void Snapshots::LoadOne(uint64_t number, Catalog& catalog) {
  const std::string folder = FolderOf(number);
  const std::vector<std::string> names = ListFolder(folder);
  if (std::ranges::count(names, "snapshot") == 0) {
    LogWarning("a snapshot is lost, since the disk never took it",
               {{"snapshot", static_cast<int64_t>(number)}});
    return RemoveTree(folder);
  }
  control::Snapshot snapshot;
  const std::optional<std::string> bytes = ReadSmallFile(folder + "/snapshot");
  if (!bytes || !snapshot.ParseFromString(*bytes) || snapshot.number() != number) {
    throw Error("it is no snapshot");
  }
  const uint64_t id = snapshot.stream().id();
  const std::optional<StreamIndex::Known> stream = catalog.Ask(&StreamIndex::Find, id);
  if (!stream) snapshot.set_is_complete(true);
  const bool is_pending = !snapshot.is_complete();
  const auto is_in_stream = [&](const std::string& name) {
    return stream && IsSameFile(fmt::format("{}/{}", folder, name),
                                fmt::format("{}/{}", site_.FolderOf(stream->pid, id), name));
  };

  std::vector<Link> links;
  for (control::Chunk& chunk : *snapshot.mutable_stream()->mutable_chunks()) {
    const std::string name = fs::path(chunk.path()).filename();
    chunk.set_path(fmt::format("{}/{}", folder, name));  // The home may have moved.
    const uint64_t size = SizeOf(chunk.path()).value_or(0);
    if (size > chunk.size()) chunk.set_size(GrownSize(chunk));
    links.push_back({StartOf(chunk), true, is_in_stream(name) ? 0 : site_.RoomFor(size)});
  }
  for (const std::string& name : names) {
    const std::optional<model::Nanos> start = StartInName(name);
    const bool is_unlisted = start && SizeIn(snapshot, *start) == 0;
    const bool is_lost = is_unlisted && !(is_pending && is_in_stream(name));
    if (is_lost) snapshot.mutable_stream()->set_problem(kDiskWasFull);
    if (is_unlisted || name.ends_with(".new")) RemoveFile(fmt::format("{}/{}", folder, name));
  }
  Install(std::move(snapshot), RoomOfFolder(site_, folder) + site_.RoomFor(bytes->size()), links,
          true);
  if (is_pending && stream && stream->has_ended) CatchUp(number, catalog.Acquire(id));
}

// The stream has ended, but the earlier daemon did not get to complete the snapshot. If the stream
// is behind, the backlog does that once it has written the losses.
void Snapshots::CatchUp(uint64_t number, const StreamHandle& handle) {
  const StreamEdit stream(handle);
  if (!stream) return;
  const StoredStream& state = stream->state();
  Update(number, *stream, state, state.UnwrittenChunks(), !state.is_behind());
}

uint64_t Snapshots::Begin(const Stream& stream, const std::string& reason, model::Nanos time,
                          model::TimeRange window) {
  std::unique_lock lock(mutex_);
  const uint64_t number = ++last_number_;
  lock.unlock();
  control::Snapshot snapshot;
  snapshot.set_number(number);
  snapshot.set_reason(reason);
  snapshot.set_time(time);
  snapshot.set_from(window.from);
  snapshot.set_to(window.to);
  Collect(std::move(snapshot), stream, stream.state(), "");
  return number;
}

void Snapshots::Update(uint64_t number, const Stream& stream, const StoredStream& seen,
                       const std::string& open_calls, bool completes) {
  const Message known = Find(number);
  if (!known || known->is_complete() || known->stream().id() != stream.id()) return;
  control::Snapshot snapshot = *known;
  snapshot.set_is_complete(completes);
  Collect(std::move(snapshot), stream, seen, open_calls);
}

void Snapshots::CompleteAll(const Stream& stream) {
  for (const Message& pending : FindPending(stream.id())) {
    Update(pending->number(), stream, stream.state(), stream.state().UnwrittenChunks(), true);
  }
}

void Snapshots::TakeOver(const Stream& stream, model::Nanos start) {
  const StoredChunk& chunk = *stream.FindChunk(start);
  for (const Message& pending : FindPending(stream.id())) {
    if (Wants(*pending, chunk) && SizeIn(*pending, start) != chunk.size) {
      Update(pending->number(), stream, stream.state(), "", false);
    }
  }
  const std::lock_guard lock(mutex_);
  const auto hold = holds_.find({stream.id(), start});
  if (hold == holds_.end()) return;
  const uint64_t room = site_.RoomFor(chunk.size);
  Recount(hold->second.payer, std::exchange(hold->second.room, room), room);
}

void Snapshots::TakeOverMissing(const Stream& stream) {
  std::vector<Message> messages;
  {
    const std::lock_guard lock(mutex_);
    const auto first = holds_.lower_bound({stream.id(), INT64_MIN});
    if (first == holds_.end() || first->first.first != stream.id()) return;
    for (const auto& [number, entry] : entries_) {
      if (entry.message->stream().id() == stream.id()) messages.push_back(entry.message);
    }
  }
  for (const Message& message : messages) {
    for (const control::Chunk& chunk : message->stream().chunks()) {
      if (stream.FindChunk(StartOf(chunk)) != nullptr) continue;
      const uint64_t room = site_.RoomFor(SizeOf(chunk.path()).value_or(0));
      const std::lock_guard lock(mutex_);
      const auto hold = holds_.find({stream.id(), StartOf(chunk)});
      if (hold == holds_.end() || hold->second.room >= room) continue;
      Recount(hold->second.payer, std::exchange(hold->second.room, room), room);
    }
  }
}

// A chunk is linked under its own name, so a snapshot can be collected again and again.
void Snapshots::Collect(control::Snapshot snapshot, const Stream& stream, const StoredStream& seen,
                        const std::string& open_calls) {
  const std::string folder = FolderOf(snapshot.number());
  const bool is_new = !snapshot.has_stream();
  control::Stream present;
  seen.Describe(present, false);
  std::map<model::Nanos, control::Chunk> chunks;
  for (const control::Chunk& chunk : snapshot.stream().chunks()) chunks[StartOf(chunk)] = chunk;
  std::vector<Link> links;
  try {
    fs::create_directories(folder);
    for (const auto& [start, current] : stream.state().chunks) {
      const auto as_seen = seen.chunks.find(start);
      if (as_seen == seen.chunks.end()) continue;
      // A file that has been merged or repacked since it was seen is taken as it is now.
      const bool was_rewritten = current.merged_chunks != 0 || current.size < as_seen->second.size;
      const StoredChunk& chunk = was_rewritten ? current : as_seen->second;
      const uint64_t size_before = SizeIn(snapshot, start);
      if (!Wants(snapshot, chunk) || chunk.size <= size_before) continue;
      const std::string path = fmt::format("{}/{}.tfin", folder, start);
      const bool is_shared = LinkOrCopy(stream.state().ChunkPath(start), path);
      links.push_back(
          {start, !chunks.contains(start), is_shared ? 0 : site_.RoomFor(current.size)});
      control::Chunk& entry = chunks[start];
      entry.set_path(path);
      entry.set_size(chunk.size);
      entry.set_first_event(chunk.range.from);
      entry.set_last_event(chunk.range.to);
    }
  } catch (const fs::filesystem_error& error) {
    present.set_problem(ValidUtf8(error.what()));
  }
  if (snapshot.stream().problem() == kDiskWasFull) present.set_problem(kDiskWasFull);
  if (!is_new) {
    // Its room is counted under these two, which a stream with a damaged record may have lost.
    present.set_owner(daemon::OwnerOf(snapshot.stream()));
    present.set_name(snapshot.stream().name());
    // What was evicted after the snapshot began is in it all the same.
    present.set_evicted_events(snapshot.stream().evicted_events());
    present.set_evicted_until(snapshot.stream().evicted_until());
  }
  present.set_bytes(open_calls.size());
  for (auto& [start, chunk] : chunks) {
    present.set_bytes(present.bytes() + chunk.size());
    *present.add_chunks() = std::move(chunk);
  }
  present.set_open_calls(open_calls);
  *snapshot.mutable_stream() = std::move(present);
  const uint64_t room = Save(snapshot);
  if (!Install(std::move(snapshot), room, links, is_new)) RemoveTree(folder);
}

// Gives the room of its folder and its file.
uint64_t Snapshots::Save(const control::Snapshot& snapshot) {
  const std::string folder = FolderOf(snapshot.number());
  const std::string path = folder + "/snapshot";
  try {
    ReplaceSmallFile(path, snapshot.SerializeAsString());
    const std::lock_guard lock(mutex_);
    unsynced_.push_back(path);
  } catch (const Error& error) {
    LogWarning("a snapshot is not saved", {{"path", folder}, {"cause", error.what()}});
  }
  return RoomOfFolder(site_, folder) + site_.RoomFor(SizeOf(path).value_or(0));
}

bool Snapshots::Install(control::Snapshot snapshot, uint64_t room, const std::vector<Link>& links,
                        bool is_new) {
  Message message = std::make_shared<const control::Snapshot>(std::move(snapshot));
  const uint64_t number = message->number();
  const uint64_t stream = message->stream().id();
  const ProgramKey payer{daemon::OwnerOf(message->stream()), message->stream().name()};
  const std::lock_guard lock(mutex_);
  if (!is_new && !entries_.contains(number)) return false;
  if (is_new) {
    Owner& owner = owners_[payer.first];
    ++owner.count;
    owner.programs[payer.second].numbers.insert(number);
  }
  Entry& entry = entries_[number];
  Recount(payer, std::exchange(entry.room, room), room);
  for (const Link& link : links) {
    Hold& hold = holds_.try_emplace({stream, link.start}, Hold{0, 0, payer}).first->second;
    if (link.is_new) ++hold.holders;
    if (link.room > hold.room) Recount(hold.payer, std::exchange(hold.room, link.room), link.room);
  }
  if (message->is_complete()) {
    pending_.erase({stream, number});
  } else {
    pending_.emplace(stream, number);
  }
  entry.message = std::move(message);
  return true;
}

std::optional<uint64_t> Snapshots::Remove(uint64_t number) {
  std::unique_lock lock(mutex_);
  const auto node = entries_.extract(number);
  if (node.empty()) return std::nullopt;
  const control::Stream& stream = node.mapped().message->stream();
  const ProgramKey payer{daemon::OwnerOf(stream), stream.name()};
  std::vector<std::pair<ProgramKey, uint64_t>> refunds{{payer, node.mapped().room}};
  uint64_t freed = node.mapped().room;
  for (const control::Chunk& chunk : stream.chunks()) {
    const auto hold = holds_.find({stream.id(), StartOf(chunk)});
    if (--hold->second.holders != 0) continue;
    freed += hold->second.room;
    refunds.emplace_back(std::move(hold->second.payer), hold->second.room);
    holds_.erase(hold);
  }
  const Budget::Reservation until_removed(budget_, freed);
  pending_.erase({stream.id(), number});
  Owner& owner = owners_.at(payer.first);
  --owner.count;
  owner.programs.at(payer.second).numbers.erase(number);
  for (const auto& [program, room] : refunds) Recount(program, room, 0);
  lock.unlock();

  // Without this file first, a daemon that ends now would leave a snapshot with holes in it.
  RemoveFile(FolderOf(number) + "/snapshot");
  RemoveTree(FolderOf(number));
  return freed;
}

void Snapshots::Recount(const ProgramKey& payer, uint64_t before, uint64_t after) {
  mutex_.AssertHeld();
  budget_.Recount(before, after);
  Owner& owner = owners_[payer.first];
  Program& program = owner.programs[payer.second];
  owner.room += after - before;
  program.room += after - before;
  if (program.room == 0 && program.numbers.empty()) owner.programs.erase(payer.second);
  if (owner.programs.empty()) owners_.erase(payer.first);
}

std::optional<uint64_t> Snapshots::ChooseVictim(uid_t user, uint64_t owner_room,
                                                std::optional<uint64_t> history_weight) const {
  const std::lock_guard lock(mutex_);
  const auto found = owners_.find(user);
  if (found == owners_.end() || found->second.count == 0) return std::nullopt;
  const Owner& owner = found->second;
  // Up to half of a user's room is safe from the flood of ordinary events.
  if (history_weight && owner.room <= owner_room / 2) return std::nullopt;
  const auto weight = [](const auto& entry) {
    return std::pair(!entry.second.numbers.empty(), entry.second.room);
  };
  const Program& program = std::ranges::max_element(owner.programs, {}, weight)->second;
  // Beyond that, the larger of the two pays. A program's only snapshot is worth more than one of a
  // series, so it goes only when the history has become small beside all snapshots.
  const uint64_t snapshot_weight =
      std::max(program.numbers.size() > 1 ? program.room : 0, owner.room / 4);
  if (history_weight && snapshot_weight <= *history_weight) return std::nullopt;

  // The oldest goes, unless it is far smaller than the others: it would free little, and may be of
  // a quiet process that merely has the same name.
  const auto size_of = [&](uint64_t number) {
    const Entry& entry = entries_.at(number);
    return entry.room + entry.message->stream().bytes();
  };
  uint64_t total = 0;
  for (const uint64_t number : program.numbers) total += size_of(number);
  return *std::ranges::find_if(program.numbers, [&](uint64_t number) {
    return size_of(number) >= total / program.numbers.size() / 2;
  });
}

std::optional<uint64_t> Snapshots::FindSurplus(uid_t user) const {
  const std::lock_guard lock(mutex_);
  const auto found = owners_.find(user);
  if (found == owners_.end() || found->second.count <= kMaxSnapshotsOfUser) return std::nullopt;
  // The oldest of the program that has most.
  const auto weight = [](const auto& entry) {
    const std::set<uint64_t>& numbers = entry.second.numbers;
    return std::pair(numbers.size(), numbers.empty() ? 0 : UINT64_MAX - *numbers.begin());
  };
  return *std::ranges::max_element(found->second.programs, {}, weight)->second.numbers.begin();
}

bool Snapshots::Holds(uint64_t stream, model::Nanos start) const {
  const std::lock_guard lock(mutex_);
  return holds_.contains({stream, start});
}

std::vector<control::Snapshot> Snapshots::List(uint64_t only, uid_t caller) const {
  std::vector<Message> messages;
  if (only != 0) {
    messages.push_back(Find(only));
  } else {
    const std::lock_guard lock(mutex_);
    for (const auto& [number, entry] : entries_) messages.push_back(entry.message);
  }
  std::vector<control::Snapshot> list;
  for (const Message& message : messages) {
    if (message && MayUse(caller, daemon::OwnerOf(message->stream()))) list.push_back(*message);
  }
  return list;
}

std::vector<control::Snapshot> Snapshots::ListPending(uint64_t stream) const {
  const std::vector<Message> messages = FindPending(stream);
  std::vector<control::Snapshot> list;
  list.reserve(messages.size());
  for (const Message& message : messages) list.push_back(*message);
  return list;
}

std::optional<uid_t> Snapshots::OwnerOf(uint64_t number) const {
  const Message message = Find(number);
  return message ? std::optional(daemon::OwnerOf(message->stream())) : std::nullopt;
}

std::string Snapshots::FolderOf(uint64_t number) const {
  return fmt::format("{}/s{}", root_, number);
}

std::map<uid_t, uint64_t> Snapshots::RoomByOwner() const {
  std::map<uid_t, uint64_t> rooms;
  const std::lock_guard lock(mutex_);
  for (const auto& [user, owner] : owners_) rooms[user] = owner.room;
  return rooms;
}

std::vector<std::string> Snapshots::TakeUnsynced() {
  const std::lock_guard lock(mutex_);
  return std::exchange(unsynced_, {});
}

Snapshots::Message Snapshots::Find(uint64_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(number);
  return found == entries_.end() ? nullptr : found->second.message;
}

std::vector<Snapshots::Message> Snapshots::FindPending(uint64_t stream) const {
  std::vector<Message> messages;
  const std::lock_guard lock(mutex_);
  for (auto next = pending_.lower_bound({stream, 0});
       next != pending_.end() && next->first == stream; ++next) {
    messages.push_back(entries_.at(next->second).message);
  }
  return messages;
}

}  // namespace tailfin::daemon::store
