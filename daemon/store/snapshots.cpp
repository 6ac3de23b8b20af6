// A snapshot is a folder of hard links to its stream's chunks, so taking one copies nothing, and a
// chunk that it shares counts once against the budget.
#include <fmt/core.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/base/text.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/repository.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

namespace fs = std::filesystem;

// A process that crashes in a loop must not fill the list.
constexpr size_t kMaxSnapshotsOfUser = 1000;

model::Nanos StartOf(const control::Chunk& chunk) {
  return atoll(fs::path(chunk.path()).stem().c_str());
}

// The chunk is linked under the same name, so a snapshot can be collected again and again.
void LinkOrCopy(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) return;
  std::error_code error;
  if (!fs::equivalent(from, to, error))
    fs::copy_file(from, to, fs::copy_options::overwrite_existing);
}

}  // namespace

std::string Repository::SnapshotFolder(uint64_t number) const {
  return fs::path(folder_).replace_filename("snapshots") / fmt::format("s{}", number);
}

void Repository::LoadSnapshots() {
  std::error_code none_yet;
  for (const auto& entry :
       fs::directory_iterator(fs::path(SnapshotFolder(0)).parent_path(), none_yet)) {
    auto snapshot = std::make_shared<control::Snapshot>();
    const auto bytes = ReadWholeFile(entry.path() / "snapshot");
    if (!bytes || !snapshot->ParseFromString(*bytes) ||
        entry.path() != SnapshotFolder(snapshot->number())) {
      LogWarning("a folder is left alone",
                 {{"path", entry.path().native()}, {"cause", "it is no snapshot"}});
      continue;
    }
    // The home may have moved.
    for (control::Chunk& chunk : *snapshot->mutable_stream()->mutable_chunks()) {
      chunk.set_path(entry.path() / fs::path(chunk.path()).filename());
    }
    const auto stream = streams_.find(snapshot->stream().id());
    if (stream == streams_.end() || stream->second.ended != 0) snapshot->set_is_complete(true);
    last_snapshot_ = std::max(last_snapshot_, snapshot->number());
    snapshots_[snapshot->number()] = std::move(snapshot);
  }
  CountSnapshotBytes();
}

uint64_t Repository::BeginSnapshot(uint64_t stream, const std::string& reason, model::Nanos time,
                                   model::TimeRange window) {
  const std::lock_guard lock(mutex_);
  if (!durable_) return 0;
  const std::vector<uint64_t> earlier = SnapshotsOf(streams_.at(stream).identity.owner);
  if (earlier.size() >= kMaxSnapshotsOfUser) DropSnapshot(earlier.front());
  control::Snapshot& snapshot =
      *(snapshots_[++last_snapshot_] = std::make_shared<control::Snapshot>());
  snapshot.set_number(last_snapshot_);
  snapshot.set_reason(reason);
  snapshot.set_time(time);
  snapshot.set_from(window.from);
  snapshot.set_to(window.to);
  Collect(snapshot, streams_.at(stream));
  return last_snapshot_;
}

void Repository::UpdateSnapshot(uint64_t number, const StoredStream& stream,
                                const std::string& open_calls, bool completes) {
  const std::lock_guard lock(mutex_);
  const auto found = snapshots_.find(number);
  if (found == snapshots_.end() || found->second->is_complete()) return;
  found->second->set_is_complete(completes);
  Collect(*found->second, stream, open_calls);
}

void Repository::CollectPending(const StoredStream& stream) {
  for (const auto& [number, snapshot] : snapshots_) {
    if (snapshot->is_complete() || snapshot->stream().id() != stream.identity.process.stream) {
      continue;
    }
    // The last chunk of a stream that has ended has its open calls.
    snapshot->set_is_complete(stream.ended != 0);
    Collect(*snapshot, stream);
  }
}

// `open_calls` fit only this state of the stream: in a later one they may have ended.
void Repository::Collect(control::Snapshot& snapshot, const StoredStream& stream,
                         const std::string& open_calls) {
  const std::string folder = SnapshotFolder(snapshot.number());
  std::map<model::Nanos, control::Chunk> chunks;
  for (const control::Chunk& chunk : snapshot.stream().chunks()) chunks[StartOf(chunk)] = chunk;
  control::Stream present;
  stream.Describe(present, true);
  try {
    fs::create_directories(folder);
    for (control::Chunk chunk : present.chunks()) {
      if (chunk.last_event() < snapshot.from() || chunk.first_event() > snapshot.to()) continue;
      const std::string path = folder / fs::path(chunk.path()).filename();
      if (fs::exists(chunk.path())) LinkOrCopy(chunk.path(), path);
      chunk.set_path(path);
      chunks[StartOf(chunk)] = chunk;
    }
  } catch (const fs::filesystem_error& error) {
    present.set_problem(ValidUtf8(error.what()));
  }
  // What was evicted after the snapshot began is in it all the same.
  if (snapshot.has_stream()) {
    present.set_evicted_events(snapshot.stream().evicted_events());
    present.set_evicted_until(snapshot.stream().evicted_until());
  }
  present.clear_chunks();
  present.set_bytes(open_calls.size());
  for (const auto& [start, chunk] : chunks) {
    *present.add_chunks() = chunk;
    present.set_bytes(present.bytes() + chunk.size());
  }
  present.set_open_calls(open_calls);
  *snapshot.mutable_stream() = std::move(present);
  try {
    ReplaceFile(folder + "/snapshot", snapshot.SerializeAsString());
    unsynced_.push_back(folder + "/snapshot");
  } catch (const Error& error) {
    LogWarning("a snapshot is not saved", {{"path", folder}, {"cause", error.what()}});
  }
  CountSnapshotBytes();
}

void Repository::CountSnapshotBytes() {
  held_chunks_.clear();
  for (const auto& [owner, bytes] : std::exchange(snapshot_bytes_, {})) bytes_ -= bytes;
  for (const auto& [number, snapshot] : snapshots_) {
    uint64_t& bytes = snapshot_bytes_[OwnerOf(snapshot->stream())];
    bytes += snapshot->ByteSizeLong();
    const auto stream = streams_.find(snapshot->stream().id());
    for (const control::Chunk& chunk : snapshot->stream().chunks()) {
      const model::Nanos start = StartOf(chunk);
      const bool is_shared = stream != streams_.end() && stream->second.chunks.contains(start);
      if (held_chunks_.emplace(snapshot->stream().id(), start).second && !is_shared) {
        bytes += chunk.size();
      }
    }
  }
  for (const auto& [owner, bytes] : snapshot_bytes_) bytes_ += bytes;
}

std::vector<uint64_t> Repository::SnapshotsOf(uid_t owner) const {
  std::vector<uint64_t> numbers;
  for (const auto& [number, snapshot] : snapshots_) {
    if (OwnerOf(snapshot->stream()) == owner) numbers.push_back(number);
  }
  return numbers;
}

void Repository::DropSnapshot(uint64_t number) {
  std::error_code ignored;
  fs::remove_all(SnapshotFolder(number), ignored);
  snapshots_.erase(number);
  CountSnapshotBytes();
}

bool Repository::RemoveSnapshot(uint64_t number, uid_t caller) {
  const std::lock_guard lock(mutex_);
  const auto found = snapshots_.find(number);
  if (found == snapshots_.end() || !MayUse(caller, OwnerOf(found->second->stream()))) return false;
  DropSnapshot(number);
  return true;
}

std::vector<control::Snapshot> Repository::ListSnapshots(uint64_t only, uid_t caller) const {
  std::vector<control::Snapshot> list;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, snapshot] : snapshots_) {
    if (only != 0 && number != only) continue;
    if (MayUse(caller, OwnerOf(snapshot->stream()))) list.push_back(*snapshot);
  }
  return list;
}

}  // namespace tailfin::daemon
