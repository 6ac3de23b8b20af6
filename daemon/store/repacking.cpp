// A quiet process gets a small block every second, each compressed alone. Once its chunk is sealed,
// a few large blocks take their place. It is only ever a saving, so whatever is in the way skips
// it.
#include "daemon/store/repository.hpp"
#include "format/tfin/writer.hpp"

namespace tailfin::daemon {

// Beyond these, the blocks are large as they are, and the work would cost more than it saves.
bool StoredChunk::IsWorthRepacking() const {
  constexpr uint64_t kFewestAppends = 6;
  constexpr uint64_t kMostEvents = 100'000;
  constexpr uint64_t kLargest = 2 << 20;
  return appends >= kFewestAppends && events <= kMostEvents && size <= kLargest;
}

// A reader that has been told of a chunk relies on its size, and a snapshot on its very file.
StoredChunk* Repository::FindUnread(const ChunkKey& key) {
  const auto& [id, start] = key;
  const auto stream = streams_.find(id);
  if (stream == streams_.end() || start <= stream->second.last_read_chunk ||
      held_chunks_.contains(key)) {
    return nullptr;
  }
  const auto chunk = stream->second.chunks.find(start);
  return chunk == stream->second.chunks.end() ? nullptr : &chunk->second;
}

// A repository lives at its budget, so a draft may evict, but no more than the next appends will.
bool Repository::MakeRoomForDraft(uint64_t size) {
  if (Shortfall(size) != 0) return false;
  if (size <= limits_.budget / 1024) EvictUntilRoomFor(size);
  return bytes_ + size <= limits_.budget;
}

void Repository::Repack(const ChunkKey& key, std::unique_lock<std::mutex>& lock) {
  if (FindUnread(key) == nullptr) return;
  const auto& [id, start] = key;
  const std::string path = streams_.at(id).ChunkPath(start);
  const std::string draft = path + ".new";
  const uint64_t old_size = FindUnread(key)->size;
  uint64_t reserved = 0;
  try {
    lock.unlock();
    const std::optional<std::string> packed = tfin::Repack(File::Open(path), start);
    lock.lock();
    if (!packed || packed->size() >= old_size || !MakeRoomForDraft(packed->size())) return;
    bytes_ += reserved = packed->size();

    lock.unlock();
    File file = File::Open(draft, O_WRONLY | O_CREAT | O_TRUNC);
    file.Write(*packed);
    file.Sync();  // Or a power loss could leave the name on an empty file.
    lock.lock();

    StoredChunk* const chunk = FindUnread(key);
    if (chunk != nullptr && rename(draft.c_str(), path.c_str()) == 0) {
      chunk->size = packed->size();
      streams_.at(id).chunk_bytes -= old_size - packed->size();
      reserved = old_size;
    }
  } catch (const std::exception&) {
    if (!lock) lock.lock();  // The stream's own writes meet the same trouble, and it is told there.
  }
  unlink(draft.c_str());
  bytes_ -= reserved;
}

void Repository::RepackSealed(std::unique_lock<std::mutex>& lock) {
  // Expiring and writing what is queued must not wait long.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (const ChunkKey& key : std::exchange(to_repack_, {})) {
    if (stopping_ || std::chrono::steady_clock::now() > deadline) return;
    Repack(key, lock);
  }
}

}  // namespace tailfin::daemon
