#include "daemon/store/auditor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "common/base/error.hpp"

namespace tailfin::daemon::store {
namespace {

bool IsMissing(const std::string& path) { return !SizeOf(path) && errno == ENOENT; }

}  // namespace

// The folder may be large, so it is listed without the lock. What the list lacks may have been made
// since, and gets a second look.
void Auditor::Audit(uint64_t id) {
  const StreamHandle handle = catalog_.Acquire(id);
  if (!handle) return;
  std::vector<std::string> names;
  try {
    names = ListFolder(handle->folder());
  } catch (const SystemError&) {
    return;
  }
  std::vector<model::Nanos> present;
  uint64_t note_room = 0;
  for (const std::string& name : names) {
    if (const std::optional<model::Nanos> start = StartInName(name)) {
      present.push_back(*start);
    } else if (IsNote(name)) {
      note_room += site_.RoomFor(SizeOf(fmt::format("{}/{}", handle->folder(), name)).value_or(0));
    }
  }
  std::ranges::sort(present);

  const StreamEdit stream(handle);
  if (!stream) return;
  const StoredStream& state = stream->state();
  for (auto next = state.chunks.begin(); next != state.chunks.end();) {
    const model::Nanos start = next++->first;
    if (!std::ranges::binary_search(present, start) && IsMissing(state.ChunkPath(start))) {
      CountAsMissing(*stream, start);
    }
  }
  if (std::ranges::count(names, "stream") == 0 && IsMissing(state.IdentityPath())) {
    stream->NoteRecordIsMissing();
  }
  stream->SetNoteRoom(note_room);
}

void Auditor::AuditNext() {
  constexpr size_t kStreams = 8;
  for (const uint64_t id : catalog_.Ask(&StreamIndex::SelectNext, kStreams)) Audit(id);
}

void Auditor::ExpectSerial(uint64_t id, uint64_t serial) {
  const StreamHandle handle = catalog_.Acquire(id);
  const StreamEdit stream(handle);
  if (!stream) return;
  const StoredStream& state = stream->state();
  const bool is_all_evicted = state.LastSerial() == 0 && state.evicted_events != 0;
  if (serial <= state.LastSerial() || is_all_evicted) return;
  const model::Nanos now = site_.clock.Now();
  stream->AddLoss({{std::min(state.LastEvent(), now), now}, std::string(kChunkIsMissing)});
}

void Auditor::CountAsMissing(Stream& stream, model::Nanos start) {
  snapshots_.TakeOver(stream, start);
  stream.CountAsMissing(start);
}

}  // namespace tailfin::daemon::store
