#include "daemon/repository/repository.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <filesystem>

#include "daemon/log.hpp"
#include "format/base/error.hpp"
#include "format/base/file.hpp"

namespace tailfin::daemon {
namespace {

// No `stream` file is larger.
constexpr uint64_t kStreamFileSize = 2048;

}  // namespace

Repository::Repository(std::string folder, const Limits& limits, bool durable)
    : folder_(std::move(folder)), durable_(durable), limits_(limits) {
  std::filesystem::create_directories(folder_);
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    try {
      Load(entry.path());
    } catch (const std::exception& error) {
      LogWarning(fmt::format("{} is left alone: {}", entry.path().string(), error.what()));
    }
  }
  LoadSnapshots();
  maintenance_ = std::thread([this] { Maintain(); });
}

Repository::~Repository() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_signal_.notify_one();
  maintenance_.join();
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

void Repository::AddStream(const StreamIdentity& identity) {
  const model::Process& process = identity.process;
  StoredStream stream{identity, fmt::format("{}/{}-{:016x}", folder_, process.pid, process.stream)};
  std::error_code reported_by_first_write;
  std::filesystem::create_directories(stream.folder, reported_by_first_write);
  stream.other_bytes = kStreamFileSize;
  Save(stream);
  const std::lock_guard lock(mutex_);
  bytes_ += stream.other_bytes;
  streams_.emplace(process.stream, std::move(stream));
}

void Repository::ReopenStream(uint64_t id) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  if (std::exchange(stream.ended, 0) != 0) Save(stream);
}

void Repository::SetSettings(uint64_t id, const std::string& settings) {
  const std::lock_guard lock(mutex_);
  StoredStream& stream = streams_.at(id);
  if (std::exchange(stream.settings, settings) != settings) Save(stream);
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
  if (!stream.chunks.empty()) Save(stream);
  CollectPending(stream);
  RemoveIfSpent(stream);
}

std::optional<StoredStream> Repository::Find(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  return found == streams_.end() ? std::nullopt : std::optional(found->second);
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
    if (is_first) {
      std::error_code reported_by_open;
      std::filesystem::create_directories(std::filesystem::path(path).parent_path(),
                                          reported_by_open);
    }
    File::Open(path, O_WRONLY | O_APPEND | (is_first ? O_CREAT | O_EXCL : 0)).Write(records);
  } catch (const SystemError& error) {
    failure = error;
  }
  const bool is_whole = !failure || (size_before != 0 && truncate(path.c_str(), size_before) == 0);
  lock.lock();

  StoredChunk* const chunk = find_chunk();
  if (chunk == nullptr || failure) {
    bytes_ -= records.size();
    if (chunk == nullptr) unlink(path.c_str());
    if (chunk != nullptr) chunk->is_sealed = true;
    if (chunk != nullptr && !is_whole) Forget(streams_.at(id), start);
    throw Error(failure ? failure->what() : "the open chunk was evicted");
  }
  Account& account = accounts_[streams_.at(id).identity.owner];
  account.events += totals.events() - chunk->events;
  account.dropped += totals.dropped - chunk->dropped;
  account.written_bytes += records.size();
  *chunk = {size_before + records.size(), totals.range, totals.events(), totals.dropped,
            totals.last_serial,           seals};
  streams_.at(id).chunk_bytes += records.size();
  if (seals && durable_) unsynced_.push_back(path);
}

void Repository::MakeRoom(uint64_t size) {
  const auto leaves_enough_free = [&] {
    struct statvfs disk {};
    if (statvfs(folder_.c_str(), &disk) != 0 || disk.f_blocks == 0) return true;
    const uint64_t usual = std::min<uint64_t>(100 << 20, disk.f_blocks * disk.f_frsize / 20);
    return disk.f_bavail * disk.f_frsize >= limits_.min_free.value_or(usual) + size;
  };
  EvictUntilRoomFor(size);
  // History is not given up for the sake of a disk that something else has filled.
  if (!leaves_enough_free()) {
    throw Error(
        fmt::format("the disk of {} is full; free some space or lower --min-free", folder_));
  }
}

void Repository::Forget(StoredStream& stream, model::Nanos start) {
  CollectPending(stream);
  const StoredChunk chunk = stream.chunks.extract(start).mapped();
  unlink(stream.ChunkPath(start).c_str());
  bytes_ -= chunk.size;
  stream.chunk_bytes -= chunk.size;
  stream.evicted_events += chunk.events + chunk.dropped;
  stream.evicted_until = std::max(stream.evicted_until, chunk.range.to);
  if (held_chunks_.contains({stream.identity.process.stream, start})) CountSnapshotBytes();
}

// The one reader of a repository that is not durable must learn what was evicted.
void Repository::RemoveIfSpent(StoredStream& stream) {
  if (stream.ended == 0 || !stream.chunks.empty()) return;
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
}

// Syncing takes too long for a thread that drains.
void Repository::Maintain() {
  std::unique_lock lock(mutex_);
  while (!stop_signal_.wait_for(lock, std::chrono::seconds(1), [&] { return stopping_; })) {
    Expire();
    const std::vector<std::string> paths = std::exchange(unsynced_, {});
    for (size_t index = 0; index < paths.size() && !stopping_; ++index) {
      lock.unlock();
      if (const Descriptor file(open(paths[index].c_str(), O_RDONLY | O_CLOEXEC)); file) {
        fdatasync(file.get());
      }
      lock.lock();
    }
  }
}

}  // namespace tailfin::daemon
