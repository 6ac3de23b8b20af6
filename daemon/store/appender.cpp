#include "daemon/store/appender.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "common/base/error.hpp"

namespace tailfin::daemon::store {
namespace {

constexpr const char* kChunkWasEvicted = "the open chunk was evicted";
constexpr const char* kStreamWasEvicted = "the stream has ended, and was evicted";

}  // namespace

void Appender::Append(uint64_t id, model::Nanos start, bool is_first, std::string_view records,
                      const tfin::ChunkTotals& totals, bool seals) {
  const StreamHandle handle = parts_.catalog.Acquire(id);
  if (!handle) throw Error(kStreamWasEvicted);
  if (is_first) CloseAbandonedChunks(handle, start);
  uid_t owner = 0;
  StoredChunk before;
  std::optional<StoredChunk> after;
  std::string failure;
  {
    const std::optional<Budget::Reservation> room =
        parts_.evictor.MakeRoom(handle->GrowthFor(start, records.size()), records.size());
    if (!room) {
      CloseChunks(handle, {start, start});
      ThrowDiskIsFull();
    }
    const StreamEdit stream(handle);
    if (!stream) throw Error(kStreamWasEvicted);
    const StoredChunk* const known = stream->FindChunk(start);
    if (!is_first && known == nullptr) throw Error(kChunkWasEvicted);
    if (known != nullptr && (is_first || known->is_sealed)) throw Error("the chunk takes no more");
    if (known != nullptr) before = *known;
    owner = stream->state().identity.owner;
    try {
      stream->WriteChunk(start, before.size, records);
      after = {.size = before.size + records.size(),
               .range = totals.range,
               .events = totals.events(),
               .dropped = totals.dropped,
               .last_serial = totals.last_serial,
               .is_sealed = seals,
               .appends = before.appends + 1,
               .loss_records = totals.loss_records};
      stream->PutChunk(start, *after);
    } catch (const SystemError& error) {
      failure = error.what();
      after = CloseAfterFailure(*stream, start);
    }
  }
  if (after) Announce(owner, {id, start, *after}, before);
  if (!failure.empty()) throw Error(failure);
}

// A stream may have several writers, so a new chunk does not show that an earlier one was given up.
// Age does, since every writer rotates.
void Appender::CloseAbandonedChunks(const StreamHandle& handle, model::Nanos now) {
  const model::Nanos rotate = std::min(parts_.budget.limits().rotate, now / 2);
  CloseChunks(handle, {0, now - 2 * rotate - 60 * model::kSecond});
}

void Appender::CloseChunks(const StreamHandle& handle, model::TimeRange starts) {
  std::vector<FinalChunk> closed;
  if (const StreamEdit stream(handle); stream) {
    const std::set<model::Nanos> open = stream->open_chunks();
    for (const model::Nanos start : open) {
      if (start < starts.from || start > starts.to) continue;
      if (const std::optional<StoredChunk> chunk = CloseAfterFailure(*stream, start)) {
        closed.push_back({stream->id(), start, *chunk});
      }
    }
  }
  for (const FinalChunk& chunk : closed) parts_.feed.Publish(chunk);
}

std::optional<StoredChunk> Appender::CloseAfterFailure(Stream& stream, model::Nanos start) {
  const std::string path = stream.state().ChunkPath(start);
  const StoredChunk* const known = stream.FindChunk(start);
  if (known == nullptr) {
    RemoveFile(path);
    return std::nullopt;
  }
  // A torn record that cannot be cut off lies beyond the size that readers are given.
  if (!CutFile(path, known->size) && errno == ENOENT) {
    parts_.auditor.CountAsMissing(stream, start);
    return std::nullopt;
  }
  StoredChunk chunk = *known;
  chunk.is_sealed = chunk.is_unmergeable = true;  // It has no index.
  stream.PutChunk(start, chunk);
  return chunk;
}

void Appender::Announce(uid_t owner, const FinalChunk& chunk, const StoredChunk& before) {
  Account& account = parts_.accounts.Of(owner);
  account.events += chunk.facts.events - before.events;
  account.dropped += chunk.facts.dropped - before.dropped;
  account.written_bytes += chunk.facts.size - before.size;
  if (chunk.facts.is_sealed) parts_.feed.Publish(chunk);
}

void Appender::ReserveJournal(uint64_t id, uint64_t size) {
  const StreamHandle handle = parts_.catalog.Acquire(id);
  if (!handle) throw Error(kStreamWasEvicted);
  const uint64_t room = parts_.site.RoomFor(size);
  const uint64_t growth = room - std::min(room, handle->JournalRoom());
  const Budget::Reservation reservation = MakeRoomOrThrow(growth + handle->GrowthFor(0, 0), growth);
  if (const StreamEdit stream(handle); stream) stream->BeginJournalWrite(size);
}

void Appender::WriteNote(uint64_t id, const std::string& name, std::string_view bytes) {
  const StreamHandle handle = parts_.catalog.Acquire(id);
  if (!handle) throw Error(kStreamWasEvicted);
  const Budget::Reservation room =
      parts_.evictor.MakeLittleRoom(handle->GrowthFor(0, bytes.size()));
  if (const StreamEdit stream(handle); stream) stream->WriteNote(name, bytes);
}

Budget::Reservation Appender::MakeRoomOrThrow(uint64_t room, uint64_t size) {
  std::optional<Budget::Reservation> reservation = parts_.evictor.MakeRoom(room, size);
  if (!reservation) ThrowDiskIsFull();
  return std::move(*reservation);
}

void Appender::ThrowDiskIsFull() const {
  throw Error(
      fmt::format("the disk of {} is full; free some space or lower --min-free", parts_.site.root));
}

}  // namespace tailfin::daemon::store
