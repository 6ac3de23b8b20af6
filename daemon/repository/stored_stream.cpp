// A stream's folder: reading it at start-up, and writing the file that says who it is.
#include <fmt/core.h>

#include <filesystem>

#include "daemon/log.hpp"
#include "daemon/repository/repository.hpp"
#include "format/base/error.hpp"
#include "format/tfin/reader.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

std::string StoredStream::ChunkPath(model::Nanos start) const {
  return fmt::format("{}/{}.tfin", folder, start);
}

uint64_t StoredStream::LastSerial() const {
  uint64_t serial = 0;
  for (const auto& [start, chunk] : chunks) serial = std::max(serial, chunk.last_serial);
  return serial;
}

model::Nanos StoredStream::LastEvent() const {
  model::Nanos last = std::max(identity.began, evicted_until);
  for (const auto& [start, chunk] : chunks) last = std::max(last, chunk.range.to);
  return last;
}

void StoredStream::Describe(control::Stream& message, bool with_chunks) const {
  message.set_id(identity.process.stream);
  message.set_pid(identity.process.pid);
  message.set_name(identity.process.name);
  message.set_host(identity.process.host);
  message.set_container(identity.process.container);
  message.set_process_start(identity.process_start);
  message.set_boot(identity.boot);
  message.set_began(identity.began);
  message.set_is_outside(identity.is_outside);
  message.set_owner(identity.owner);
  message.set_ended(ended);
  message.set_settings(settings);
  message.set_bytes(chunk_bytes);
  message.set_evicted_events(evicted_events);
  message.set_evicted_until(evicted_until);
  for (const auto& [start, chunk] : chunks) {
    message.set_events(message.events() + chunk.events);
    message.set_dropped(message.dropped() + chunk.dropped);
    if (!with_chunks || chunk.size == 0) continue;
    control::Chunk& entry = *message.add_chunks();
    entry.set_path(ChunkPath(start));
    entry.set_size(chunk.size);
    entry.set_first_event(chunk.range.from);
    entry.set_last_event(chunk.range.to);
  }
}

uid_t OwnerOf(const control::Stream& message) {
  return message.has_owner() ? message.owner() : geteuid();
}

// The path is a client's, so it only ever selects what is compared with it.
std::optional<uid_t> Repository::OwnerOfChunk(const std::string& path) const {
  const std::string folder = std::filesystem::path(path).parent_path().filename();
  const model::Nanos start = strtoll(std::filesystem::path(path).filename().c_str(), nullptr, 10);
  const auto number_after = [&](char mark, int base) {
    return strtoull(folder.substr(folder.find(mark) + 1).c_str(), nullptr, base);
  };
  const std::lock_guard lock(mutex_);
  const auto stream = streams_.find(number_after('-', 16));
  if (stream != streams_.end() && stream->second.ChunkPath(start) == path) {
    return stream->second.identity.owner;
  }
  const auto snapshot = snapshots_.find(number_after('s', 10));
  if (snapshot != snapshots_.end() &&
      fmt::format("{}/{}.tfin", SnapshotFolder(snapshot->first), start) == path) {
    return OwnerOf(snapshot->second->stream());
  }
  return std::nullopt;
}

// A full disk must not stop eviction, and the next save mends the file.
void Repository::Save(const StoredStream& stream) const {
  if (!durable_) return;
  control::Stream message;
  stream.Describe(message, false);
  try {
    ReplaceFile(stream.folder + "/stream", message.SerializeAsString());
  } catch (const Error& error) {
    LogWarning(error.what());
  }
}

void Repository::Load(const std::string& folder) {
  control::Stream message;
  if (!message.ParseFromString(ReadWholeFile(folder + "/stream").value_or("")) ||
      message.id() == 0) {
    throw Error("its file `stream` cannot be read");
  }
  StoredStream stream{
      {{message.pid(), message.name(), message.host(), message.id(), message.container()},
       message.boot(),
       message.process_start(),
       message.began(),
       message.is_outside(),
       OwnerOf(message)},
      folder,
      message.settings(),
      message.ended(),
      message.evicted_events(),
      message.evicted_until()};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const model::Nanos start = atoll(entry.path().stem().c_str());
    if (entry.path() != stream.ChunkPath(start)) {
      stream.other_bytes += entry.is_regular_file() ? entry.file_size() : 0;
      continue;
    }
    File file = File::Open(entry.path(), O_RDWR | O_APPEND);
    std::optional<tfin::ChunkTotals> totals = tfin::ReadTotals(file);
    if (!totals) totals = tfin::Seal(file);
    if (file.Size() == 0) {
      std::filesystem::remove(entry.path());
      continue;
    }
    stream.chunks[start] = {file.Size(),     totals->range,       totals->events(),
                            totals->dropped, totals->last_serial, true};
    stream.chunk_bytes += file.Size();
  }
  bytes_ += stream.chunk_bytes + stream.other_bytes;
  streams_.emplace(message.id(), std::move(stream));
}

}  // namespace tailfin::daemon
