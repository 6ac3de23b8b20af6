#include "daemon/store/repository.hpp"

#include <fmt/core.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "common/base/error.hpp"
#include "common/base/file.hpp"
#include "common/retention/min_free.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {
namespace {

// The folder itself, which no cleaner takes away, whatever home it is reached from. A network file
// system may have no such lock, and then the home's has to do.
File LockFolder(const std::string& path) {
  std::filesystem::create_directories(path);
  File folder = File::Open(path, O_RDONLY | O_DIRECTORY);
  if (flock(folder.fd(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error(fmt::format(
        "another daemon records to {} already; stop it, or give this one a folder of its own",
        path));
  }
  return folder;
}

}  // namespace

Repository::Repository(std::string folder, const Limits& limits, bool durable)
    : folder_(std::move(folder)), durable_(durable), lock_(LockFolder(folder_)), limits_(limits) {
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    try {
      Load(entry.path());
    } catch (const std::exception& error) {
      LogWarning("a folder is left alone",
                 {{"path", entry.path().native()}, {"cause", error.what()}});
    }
  }
  LoadSnapshots();
  AuditSnapshots();
  maintenance_ = std::thread([this] { Maintain(); });
}

Repository::~Repository() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_signal_.notify_one();
  maintenance_.join();
  std::unique_lock lock(mutex_);
  WriteUnwritten(lock);
  for (auto& [id, stream] : streams_) {
    if (stream.ended == 0) Save(stream);
    GiveUpUnwritten(stream);
  }
}

Limits Repository::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

void Repository::SetLimits(const Limits& limits) {
  const std::lock_guard lock(mutex_);
  limits_ = limits;
  for (const auto& [owner, account] : accounts_) LimitDefinitions(owner);
  Expire();
}

uint64_t Repository::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void Repository::AddStream(const StreamIdentity& identity, const std::string& settings,
                           bool is_sampled) {
  const model::Process& process = identity.process;
  StoredStream stream{identity, fmt::format("{}/{}-{:016x}", folder_, process.pid, process.stream)};
  stream.other_bytes = kStreamFileSize;
  stream.settings = settings;
  stream.is_sampled = is_sampled;
  const std::lock_guard lock(mutex_);
  bytes_ += stream.other_bytes;
  EvictUntilRoomFor(0);
  Save(streams_.emplace(process.stream, std::move(stream)).first->second);
}

void Repository::ReopenStream(uint64_t id) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  if (std::exchange(stream.ended, 0) != 0) Save(stream);
}

void Repository::SetSettings(uint64_t id, const std::string& settings, bool is_sampled) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  if (stream.settings == settings && stream.is_sampled == is_sampled) return;
  stream.settings = settings;
  stream.is_sampled = is_sampled;
  Save(stream);
}

void Repository::ReserveJournal(uint64_t id, uint64_t size) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  const uint64_t growth = std::max(kStreamFileSize + size, stream.other_bytes) - stream.other_bytes;
  MakeRoom(growth);
  stream.other_bytes += growth;
  bytes_ += growth;
  if (!stream.is_saved) Save(stream);  // Its folder may be missing.
}

void Repository::SetJournalSize(uint64_t id, uint64_t size) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  bytes_ += kStreamFileSize + size - std::exchange(stream.other_bytes, kStreamFileSize + size);
  EvictUntilRoomFor(0);
}

void Repository::EndStream(uint64_t id, model::Nanos time) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  stream.ended = time;
  unlink(stream.JournalPath().c_str());
  bytes_ -= std::exchange(stream.other_bytes, kStreamFileSize) - kStreamFileSize;
  if (!stream.chunks.empty() || stream.is_behind()) Save(stream);
  if (!stream.is_behind()) CollectPending(stream);
  RemoveIfSpent(stream);
}

std::optional<StoredStream> Repository::Find(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  return found == streams_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<StoredStream> Repository::FindToRead(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  if (found == streams_.end()) return std::nullopt;
  StoredStream& stream = found->second;
  if (!stream.chunks.empty()) stream.last_read_chunk = stream.chunks.rbegin()->first;
  return stream;
}

std::vector<StoredStream> Repository::List(uint32_t pid, uid_t caller) const {
  std::vector<StoredStream> list;
  const std::lock_guard lock(mutex_);
  for (const auto& [id, stream] : streams_) {
    const StreamIdentity& who = stream.identity;
    if ((pid == 0 || who.process.pid == pid) && MayUse(caller, who.owner)) list.push_back(stream);
  }
  std::ranges::sort(list, {}, [](const StoredStream& stream) { return stream.identity.began; });
  return list;
}

Account& Repository::AccountOf(uid_t owner) {
  const std::lock_guard lock(mutex_);
  LimitDefinitions(owner);
  return accounts_[owner];
}

// A journal grows to twice its definitions, so a guest's take at most a quarter of the budget.
void Repository::LimitDefinitions(uid_t owner) {
  if (!IsGuest(owner)) return;
  accounts_[owner].definition_limit = std::min<int64_t>(limits_.budget / 8, 1 << 30);
}

std::vector<uid_t> Repository::ListAccounts() const {
  std::vector<uid_t> owners;
  const std::lock_guard lock(mutex_);
  owners.reserve(accounts_.size());
  for (const auto& [owner, account] : accounts_) owners.push_back(owner);
  return owners;
}

model::Nanos StoredStream::TakeChunkStart() {
  return last_chunk_start = std::max(model::Now(), last_chunk_start + 1);
}

model::Nanos Repository::TakeChunkStart(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  return found == streams_.end() ? model::Now() : found->second.TakeChunkStart();
}

void Repository::WriteChunk(const std::string& path, uint64_t size_before,
                            std::string_view records) {
  if (size_before == 0) {
    std::error_code reported_by_open;
    std::filesystem::create_directories(std::filesystem::path(path).parent_path(),
                                        reported_by_open);
  }
  File file = File::Open(path, O_WRONLY | O_APPEND | (size_before == 0 ? O_CREAT | O_EXCL : 0));
  if (file.Size() != size_before) throw SystemError(path + " has been changed", ESTALE);
  file.Write(records);
}

void Repository::Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
                        const tfin::ChunkTotals& totals, bool seals) {
  std::unique_lock lock(mutex_);
  MakeRoom(records.size());
  const auto find_chunk = [&]() -> StoredChunk* {
    const auto stream = streams_.find(id);
    if (stream == streams_.end()) return nullptr;
    const auto chunk = stream->second.chunks.find(start);
    return chunk == stream->second.chunks.end() ? nullptr : &chunk->second;
  };
  if (is_first) streams_.at(id).chunks[start] = {};
  if (find_chunk() == nullptr) throw Error("the open chunk was evicted");
  const std::string path = streams_.at(id).ChunkPath(start);
  const uint64_t size_before = find_chunk()->size;
  bytes_ += records.size();

  // One stream's slow write must not hold up the others.
  lock.unlock();
  std::optional<SystemError> failure;
  try {
    WriteChunk(path, size_before, records);
  } catch (const SystemError& error) {
    failure = error;
  }
  // A torn record that cannot be cut off lies beyond the size that readers are given.
  const bool is_gone = failure && (size_before == 0 ||
                                   (truncate(path.c_str(), size_before) != 0 && errno == ENOENT));
  lock.lock();

  StoredChunk* const chunk = find_chunk();
  if (chunk == nullptr || failure) {
    bytes_ -= records.size();
    if (chunk == nullptr) unlink(path.c_str());
    if (chunk != nullptr) chunk->is_sealed = true;
    if (chunk != nullptr && is_gone) Lose(streams_.at(id), start);
    throw Error(failure ? failure->what() : "the open chunk was evicted");
  }
  Account& account = accounts_[streams_.at(id).identity.owner];
  account.events += totals.events() - chunk->events;
  account.dropped += totals.dropped - chunk->dropped;
  account.written_bytes += records.size();
  *chunk = {size_before + records.size(), totals.range, totals.events(),   totals.dropped,
            totals.last_serial,           seals,        chunk->appends + 1};
  streams_.at(id).chunk_bytes += records.size();
  if (!seals || !durable_) return;
  unsynced_.push_back(path);
  if (chunk->IsWorthRepacking()) to_repack_.emplace_back(id, start);
}

// How much the disk lacks, to take `size` more and leave the others theirs.
uint64_t Repository::Shortfall(uint64_t size) const {
  struct statvfs disk {};
  if (statvfs(folder_.c_str(), &disk) != 0 || disk.f_blocks == 0) return 0;
  const uint64_t usual = UsualMinFree(disk.f_blocks * disk.f_frsize);
  // The last block of a file is taken whole.
  const uint64_t wanted = limits_.min_free.value_or(usual) + size + disk.f_frsize;
  return wanted - std::min<uint64_t>(wanted, disk.f_bavail * disk.f_frsize);
}

void Repository::MakeRoom(uint64_t size) {
  EvictUntilRoomFor(size);
  uint64_t history = bytes_;
  for (const auto& [owner, bytes] : snapshot_bytes_) history -= bytes;
  most_history_ = std::max(most_history_, history);
  const uint64_t shortfall = Shortfall(size);
  if (shortfall == 0) return;
  // On a disk smaller than the budget, the old makes way for the new. But when something else fills
  // the disk, the history of it is wanted, so half of that stays.
  if (shortfall + most_history_ / 2 <= history) {
    EvictUntilRoomFor(limits_.budget + shortfall - std::min(bytes_, limits_.budget));
  }
  if (Shortfall(size) != 0) {
    throw Error(
        fmt::format("the disk of {} is full; free some space or lower --min-free", folder_));
  }
}

StoredChunk Repository::Remove(StoredStream& stream, model::Nanos start) {
  CollectPending(stream);
  const StoredChunk chunk = stream.chunks.extract(start).mapped();
  unlink(stream.ChunkPath(start).c_str());
  bytes_ -= chunk.size;
  stream.chunk_bytes -= chunk.size;
  if (held_chunks_.contains({stream.identity.process.stream, start})) CountSnapshotBytes();
  return chunk;
}

void Repository::Forget(StoredStream& stream, model::Nanos start) {
  const StoredChunk chunk = Remove(stream, start);
  stream.evicted_events += chunk.events + chunk.dropped;
  stream.evicted_until = std::max(stream.evicted_until, chunk.range.to);
  stream.is_saved = false;
}

// The one reader of a repository that is not durable must learn what was evicted.
void Repository::RemoveIfSpent(StoredStream& stream) {
  if (stream.ended == 0 || !stream.chunks.empty() || stream.is_behind()) return;
  std::error_code ignored;
  std::filesystem::remove_all(stream.folder, ignored);
  bytes_ -= std::exchange(stream.other_bytes, 0);
  if (durable_ || stream.evicted_events == 0)
    streams_.erase(uint64_t{stream.identity.process.stream});
}

void Repository::Expire() {
  const model::Nanos horizon = model::Now() - limits_.keep;
  for (auto next = streams_.begin(); next != streams_.end();) {
    StoredStream& stream = next++->second;
    while (!stream.chunks.empty()) {
      const auto& [start, chunk] = *stream.chunks.begin();
      if (std::max(start, chunk.range.to) >= horizon) break;
      Forget(stream, start);
    }
    RemoveIfSpent(stream);
  }
  EvictSurplusStreams();
  EvictUntilRoomFor(0);
  SaveChanged();
}

// Syncing takes too long for a thread that drains.
void Repository::Maintain() {
  std::unique_lock lock(mutex_);
  while (!stop_signal_.wait_for(lock, std::chrono::seconds(1), [&] { return stopping_; })) {
    AuditNextStreams();
    Expire();
    WriteUnwritten(lock);
    const std::vector<std::string> paths = std::exchange(unsynced_, {});
    for (size_t index = 0; index < paths.size() && !stopping_; ++index) {
      lock.unlock();
      try {
        File::Open(paths[index]).Sync();
      } catch (const SystemError& error) {
        if (error.code() != ENOENT) LogWarning("a file is not synced", {{"cause", error.what()}});
      }
      lock.lock();
    }
    RepackSealed(lock);
  }
}

}  // namespace tailfin::daemon
