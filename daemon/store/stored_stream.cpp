// A stream's folder: reading it at start-up, and writing the file that says who it is.
#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>
#include <filesystem>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/repository.hpp"
#include "format/tfin/reader.hpp"
#include "format/tfin/record.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {
namespace {

// The checksum is the message's last field: number 2047, fixed64. Earlier versions wrote none, and
// skip it.
constexpr std::string_view kChecksumTag = "\xf9\x7f";

std::string WithChecksum(std::string bytes) {
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  tfin::Append(bytes += kChecksumTag, hash);
  return bytes;
}

// What comes before the checksum; nothing if there is none.
std::optional<std::string> WithoutChecksum(const std::string& bytes) {
  constexpr size_t kSize = kChecksumTag.size() + sizeof(uint64_t);
  if (bytes.size() < kSize || bytes.substr(bytes.size() - kSize, 2) != kChecksumTag) return {};
  return bytes.substr(0, bytes.size() - kSize);
}

// For a stream whose own file is lost. It then belongs to the daemon's user.
control::Stream IdentityFromName(const std::string& folder) {
  const std::string name = std::filesystem::path(folder).filename();
  const char* const end = name.data() + name.size();
  uint32_t pid = 0;
  uint64_t id = 0;
  const char* const dash = std::from_chars(name.data(), end, pid).ptr;
  if (dash != end) std::from_chars(dash + 1, end, id, 16);
  if (id == 0 || name != fmt::format("{}-{:016x}", pid, id))
    throw Error("it is no stream's folder");
  control::Stream message;
  message.set_pid(pid);
  message.set_id(id);
  return message;
}

// Every chunk says whose it is.
void CompleteIdentity(StoredStream& stream) {
  struct Namer final : model::Sink {
    bool TakeTotals(const model::Chunk& chunk, const model::Totals& /*totals*/) override {
      process = chunk.process;
      return true;
    }
    void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
    model::Process process;
  } namer;
  stream.identity.began = stream.chunks.empty() ? model::Now() : stream.chunks.begin()->first;
  for (const auto& [start, chunk] : stream.chunks) {
    if (chunk.range.empty()) continue;
    tfin::Read(File::Open(stream.ChunkPath(start)), chunk.size, {}, namer);
    if (namer.process.stream != stream.identity.process.stream) continue;
    stream.identity.process = namer.process;
    return;
  }
}

bool IsOfThisBoot(const StreamIdentity& identity) {
  static const std::string boot = ReadWholeFile("/proc/sys/kernel/random/boot_id").value_or("");
  return !identity.boot.empty() && boot.starts_with(identity.boot);
}

}  // namespace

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
  message.set_is_sampled(is_sampled);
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

// A full disk must not stop eviction. The save is tried again every second.
void Repository::Save(StoredStream& stream) const {
  if (!durable_) return;
  control::Stream message;
  stream.Describe(message, false);
  // If the daemon dies with the last events in its memory, the next one marks the gap.
  if (!stream.queued.empty()) message.set_ended(0);
  try {
    std::error_code reported_by_write;
    std::filesystem::create_directories(stream.folder, reported_by_write);
    ReplaceFile(stream.IdentityPath(), WithChecksum(message.SerializeAsString()));
    stream.is_saved = true;
  } catch (const Error&) {
    stream.is_saved = false;  // The stream's chunks meet the same trouble, and it is told there.
  }
}

void Repository::SaveChanged() {
  for (auto& [id, stream] : streams_) {
    if (stream.is_saved) continue;
    Save(stream);
    if (!stream.is_saved) return;  // The others would fail too.
  }
}

void Repository::LoadChunk(StoredStream& stream, model::Nanos start) {
  const std::string path = stream.ChunkPath(start);
  tfin::Sealed chunk;
  try {
    if (auto totals = tfin::ReadTotals(File::Open(path))) {
      chunk.totals = std::move(*totals);
    } else {
      File file = File::Open(path, O_RDWR | O_APPEND);
      chunk = tfin::Seal(file);
    }
  } catch (const SystemError& error) {
    // It counts against the budget, and is evicted in its turn.
    LogWarning("a chunk cannot be read", {{"cause", error.what()}});
    stream.AddLoss({{start, start}, "a chunk cannot be read"});
  }
  // What a killed daemon was writing is still in shared memory, or else the registry marks the gap.
  if (chunk.torn_bytes != 0 && (stream.ended != 0 || !IsOfThisBoot(stream.identity))) {
    const model::Nanos from = std::max(start, chunk.totals.range.to);
    stream.AddLoss({{from, from}, kChunkIsMissing, 0, chunk.torn_bytes});
  }
  stream.last_chunk_start = std::max(stream.last_chunk_start, start);
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error || size == 0) {
    unlink(path.c_str());
    return;
  }
  const tfin::ChunkTotals& totals = chunk.totals;
  stream.chunks[start] = {size,           totals.range,       totals.events(),
                          totals.dropped, totals.last_serial, true};
  stream.chunk_bytes += size;
}

void Repository::Load(const std::string& folder) {
  const std::string bytes = ReadWholeFile(folder + "/stream").value_or("");
  const std::optional<std::string> checked = WithoutChecksum(bytes);
  control::Stream message;
  const bool is_sound = (!checked || WithChecksum(*checked) == bytes) &&
                        message.ParseFromString(bytes) && message.id() != 0;
  if (!is_sound) {
    message = IdentityFromName(folder);
    LogWarning("a stream's file is damaged, and is made anew from its chunks",
               {{"folder", folder}});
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
      message.evicted_until(),
      message.is_sampled()};
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const model::Nanos start = atoll(entry.path().stem().c_str());
    if (entry.path() == stream.ChunkPath(start)) {
      LoadChunk(stream, start);
    } else if (entry.path().extension() == ".new") {
      unlink(entry.path().c_str());
    } else if (entry.path() != stream.IdentityPath() && entry.is_regular_file()) {
      stream.other_bytes += entry.file_size();
    }
  }
  stream.other_bytes += kStreamFileSize;
  stream.is_saved = is_sound;
  if (!is_sound) CompleteIdentity(stream);

  // Earlier versions did not save the counts after each eviction.
  const uint64_t saved = checked ? message.events() + message.dropped() : 0;
  uint64_t found = 0;
  for (const auto& [start, chunk] : stream.chunks) found += chunk.events + chunk.dropped;
  if (found < saved) {
    const model::Nanos from = std::max(stream.identity.began, stream.evicted_until);
    stream.AddLoss(
        {{from, std::max(stream.LastEvent(), stream.ended)}, kChunkIsMissing, saved - found});
  }
  bytes_ += stream.chunk_bytes + stream.other_bytes;
  streams_.emplace(message.id(), std::move(stream));
}

}  // namespace tailfin::daemon
