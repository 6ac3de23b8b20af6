// Notices what has gone from the repository without the daemon's doing, and records it as loss.
#include <filesystem>

#include "daemon/runtime/log.hpp"
#include "daemon/store/repository.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

void Repository::Audit(uint64_t id) {
  const std::lock_guard lock(mutex_);
  if (const auto stream = streams_.find(id); stream != streams_.end()) Audit(stream->second);
}

void Repository::Audit(StoredStream& stream) {
  namespace fs = std::filesystem;
  std::set<std::string> present;
  std::error_code error;
  for (fs::directory_iterator entry(stream.folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    present.insert(entry->path());
  }
  if (error && error != std::errc::no_such_file_or_directory) return;
  for (auto next = stream.chunks.begin(); next != stream.chunks.end();) {
    const auto& [start, chunk] = *next++;
    // One of no size is only now being made.
    if (chunk.size != 0 && !present.contains(stream.ChunkPath(start))) Lose(stream, start);
  }
  if (!present.contains(stream.IdentityPath()) && stream.other_bytes != 0) stream.is_saved = false;
}

// A few each second, so that the budget gets back what nobody asks for.
void Repository::AuditNextStreams() {
  auto next = streams_.upper_bound(last_audited_);
  for (int count = 0; count < 8 && next != streams_.end(); ++count, ++next) {
    last_audited_ = next->first;
    Audit(next->second);
  }
  if (next == streams_.end()) last_audited_ = 0;
}

// A full disk takes a snapshot's links, which need no room, but not the file that lists them. Links
// that nothing lists would stay for ever, outside the budget.
void Repository::AuditSnapshots() {
  namespace fs = std::filesystem;
  std::set<fs::path> listed;
  for (const auto& [number, snapshot] : snapshots_) {
    for (control::Chunk& chunk : *snapshot->mutable_stream()->mutable_chunks()) {
      listed.insert(chunk.path());
      std::error_code missing;
      const uint64_t size = fs::file_size(chunk.path(), missing);
      if (!missing) chunk.set_size(std::max(size, chunk.size()));
    }
  }
  std::error_code ignored;
  for (const auto& folder :
       fs::directory_iterator(fs::path(SnapshotFolder(0)).parent_path(), ignored)) {
    const uint64_t number = strtoull(folder.path().filename().c_str() + 1, nullptr, 10);
    if (folder.path() != SnapshotFolder(number)) continue;
    if (!fs::exists(folder.path() / "snapshot", ignored) && !ignored) {
      LogWarning("a snapshot is lost, since the disk never took it",
                 {{"snapshot", static_cast<int64_t>(number)}});
      fs::remove_all(folder.path(), ignored);
    }
    if (!snapshots_.contains(number)) continue;
    for (const auto& file : fs::directory_iterator(folder.path(), ignored)) {
      if (file.path().extension() != ".tfin" || listed.contains(file.path())) continue;
      unlink(file.path().c_str());
      snapshots_[number]->mutable_stream()->set_problem("the disk was full as it was taken");
    }
  }
  CountSnapshotBytes();
}

void Repository::Lose(StoredStream& stream, model::Nanos start) {
  const StoredChunk chunk = Remove(stream, start);
  if (chunk.range.empty()) return;
  stream.AddLoss({chunk.range, kChunkIsMissing, chunk.events + chunk.dropped, chunk.size});
}

void Repository::ExpectSerial(uint64_t id, uint64_t serial) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  const bool is_all_evicted = stream.LastSerial() == 0 && stream.evicted_events != 0;
  if (serial <= stream.LastSerial() || is_all_evicted) return;
  const model::Nanos now = model::Now();
  stream.AddLoss({{std::min(stream.LastEvent(), now), now}, kChunkIsMissing});
}

}  // namespace tailfin::daemon
