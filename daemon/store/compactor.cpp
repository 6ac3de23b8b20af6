#include "daemon/store/compactor.hpp"

#include <algorithm>

#include "common/base/error.hpp"
#include "format/tfin/chunk_spans.hpp"
#include "format/tfin/writer.hpp"

namespace tailfin::daemon::store {
namespace {

// Beyond this, a file's last block is a small part of it, and copying it would gain little.
constexpr uint64_t kSmallChunk = 64 << 10;
constexpr uint64_t kLargestMergedFile = 4 << 20;
// A file expires with its last event, so it spans no more than this part of `--keep`.
constexpr model::Nanos kFilesInKeep = 48;
// Each takes a descriptor for a moment.
constexpr size_t kMostPartsOfMerge = 24;

void MarkUnmergeable(const StreamHandle& handle, model::Nanos start) {
  const StreamEdit stream(handle);
  const StoredChunk* const known = stream ? stream->FindChunk(start) : nullptr;
  if (known == nullptr) return;
  StoredChunk chunk = *known;
  chunk.is_unmergeable = true;
  stream->PutChunk(start, chunk);
}

}  // namespace

// Beyond these, the blocks are large as they are, and the work would cost more than it saves.
bool Compactor::IsWorthRepacking(const StoredChunk& chunk) {
  constexpr uint64_t kFewestAppends = 6;
  constexpr uint64_t kMostEvents = 100'000;
  constexpr uint64_t kLargest = 2 << 20;
  return chunk.appends >= kFewestAppends && chunk.events <= kMostEvents && chunk.size <= kLargest;
}

// A reader that has been told of a chunk relies on its bytes, and a snapshot on its very file.
std::optional<StoredChunk> Compactor::FindRepackable(const Stream& stream,
                                                     model::Nanos start) const {
  const StoredChunk* const chunk = stream.FindChunk(start);
  if (chunk == nullptr || chunk->merged_chunks != 0 || stream.IsKnownToReader(start) ||
      snapshots_.Holds(stream.id(), start)) {
    return std::nullopt;
  }
  return *chunk;
}

void Compactor::Repack(const StreamHandle& handle, model::Nanos start) {
  std::string path;
  uint64_t old_size = 0;
  if (const StreamEdit stream(handle); stream) {
    path = stream->state().ChunkPath(start);
    old_size = FindRepackable(*stream, start).value_or(StoredChunk()).size;
  }
  if (old_size == 0) return;
  const std::string draft = path + ".new";
  try {
    const std::optional<std::string> packed = tfin::Repack(OpenFile(path), start);
    if (!packed || packed->size() >= old_size || budget_.Shortfall(packed->size()) != 0) return;
    // A repository lives at its budget, so a draft may evict, but no more than the next appends
    // will.
    const uint64_t room = site_.RoomFor(packed->size());
    if (room > std::max(budget_.Headroom(), budget_.limits().budget / 1024)) return;
    const std::optional<Budget::Reservation> reservation = evictor_.MakeRoom(room, packed->size());
    if (!reservation) return;
    File file = OpenFile(draft, O_WRONLY | O_CREAT | O_TRUNC);
    file.Write(*packed);
    file.Sync();  // Or a power loss could leave the name on an empty file.
    if (const StreamEdit stream(handle); stream && FindRepackable(*stream, start)) {
      if (stream->ReplaceUnreadChunk(start, draft, packed->size())) return;
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The stream's own writes meet the same trouble, and it is told there.
  }
  RemoveFile(draft);
}

// With the default of 30 s, this is 8 minutes. One sync then serves 16 chunks.
model::Nanos Compactor::MergeInterval() const {
  return std::max(16 * std::min(budget_.limits().rotate, 3600 * model::kSecond),
                  8 * model::kSecond);
}

Compactor::MergeProgress Compactor::MergeNext(uint64_t id, model::Nanos from) {
  const StreamHandle handle = catalog_.Acquire(id);
  Plan plan;
  if (const StreamEdit stream(handle); stream) plan = PlanMerge(*stream, from);
  if (plan.parts.size() < 2) return {std::nullopt, plan.has_young_chunks};
  const model::Nanos host = plan.parts.front().start;
  try {
    const std::optional<std::string> bytes = ReadParts(handle, plan);
    if (!bytes || Merge(handle, plan, *bytes)) return {host};
  } catch (const SystemError&) {  // NOLINT(bugprone-empty-catch)
    // A part was evicted, or the disk fails. The stream's next chunk brings another try.
  }
  return {plan.parts.back().start + 1};
}

Compactor::Plan Compactor::PlanMerge(const Stream& stream, model::Nanos from) const {
  const Limits limits = budget_.limits();
  // Eviction goes by whole files, so they stay small beside a stream's share of the budget.
  const uint64_t shares = std::max<uint64_t>(64, 8 * catalog_.Ask(&StreamIndex::live_count));
  const uint64_t largest = std::min(
      {limits.chunk_size, kLargestMergedFile, std::max(limits.budget / shares, site_.block_size)});
  // A snapshot usually wants the latest chunks, and would hold all of a merged file.
  const model::Nanos latest = site_.clock.Now() - MergeInterval() / 4;

  const StoredStream& state = stream.state();
  Plan plan{state.identity.process};
  uint64_t size = 0;
  for (auto next = state.chunks.lower_bound(from); next != state.chunks.end(); ++next) {
    const auto& [start, chunk] = *next;
    const bool is_small = chunk.merged_chunks == 0 && chunk.size <= kSmallChunk;
    const bool is_mergeable =
        chunk.is_sealed && !chunk.is_unmergeable && (is_small || chunk.merged_chunks != 0);
    const bool is_young = is_mergeable && chunk.LastTime(start) > latest;
    plan.has_young_chunks |= is_young && !plan.parts.empty();
    const bool is_free = is_mergeable && !snapshots_.Holds(stream.id(), start);
    const bool fits = is_free && is_small && !plan.parts.empty() && size + chunk.size <= largest &&
                      chunk.LastTime(start) - plan.parts[0].start <= limits.keep / kFilesInKeep;
    if (!fits || is_young || plan.parts.size() == kMostPartsOfMerge) {
      if (plan.parts.size() >= 2) break;
      plan.parts.clear();
      size = 0;
    }
    if (!is_free) continue;
    plan.parts.push_back({start, chunk.size, state.ChunkPath(start)});
    size += chunk.size;
  }
  return plan;
}

// Readers and the next daemon find a merged chunk by the id that follows from its file's name, and
// find its end by its index. A file that lacks either stays as it is.
std::optional<std::string> Compactor::ReadParts(const StreamHandle& handle,
                                                const Plan& plan) const {
  std::string bytes;
  for (const Part& part : plan.parts) {
    const File file = OpenFile(part.path);
    const bool is_host = &part == plan.parts.data();
    const bool is_sound =
        is_host ? tfin::FindLastIndex(file, part.size).has_value()
                : tfin::IdOfOnlyChunk(file) == tfin::ChunkId(plan.process, part.start);
    if (!is_sound || file.Size() != part.size) {
      MarkUnmergeable(handle, part.start);
      return std::nullopt;
    }
    if (!is_host) bytes += file.Read(0, part.size);
  }
  return bytes;
}

// The copies lie beyond the size that readers are given, until the merge is committed. If the
// daemon ends at any point, RecoverStream keeps each chunk once.
bool Compactor::Merge(const StreamHandle& handle, const Plan& plan, const std::string& bytes) {
  const Part& host = plan.parts.front();
  const std::optional<Budget::Reservation> room = evictor_.MakeRoom(
      site_.RoomFor(host.size + bytes.size()) - site_.RoomFor(host.size), bytes.size());
  if (!room) return false;
  File file = OpenFile(host.path, O_WRONLY | O_APPEND);
  try {
    file.Write(bytes);
    if (site_.is_durable) file.Sync();
    if (CommitMerge(handle, plan)) return true;
  } catch (const SystemError&) {  // NOLINT(bugprone-empty-catch): undone below.
  }
  file.Truncate(host.size);
  return false;
}

bool Compactor::CommitMerge(const StreamHandle& handle, const Plan& plan) {
  // Freeing a file's blocks is slow. While it is open, that waits until the stream's lock is free.
  std::vector<File> until_unlocked;
  until_unlocked.reserve(plan.parts.size());
  for (const Part& part : plan.parts) until_unlocked.push_back(OpenFile(part.path));
  const StreamEdit stream(handle);
  const auto is_unchanged = [&](const Part& part) {
    return stream->FindChunk(part.start) != nullptr && !snapshots_.Holds(stream->id(), part.start);
  };
  if (!stream || !std::ranges::all_of(plan.parts, is_unchanged)) return false;
  // The files go first. Were the daemon to end with them still there, the next one would cut the
  // host back, under a reader who has been told of its new size.
  std::vector<model::Nanos> starts;
  for (auto part = plan.parts.begin() + 1; part != plan.parts.end(); ++part) {
    RemoveFile(part->path);
    starts.push_back(part->start);
  }
  stream->CountAsMerged(plan.parts.front().start, starts);
  stream->ShrinkFolder();
  return true;
}

}  // namespace tailfin::daemon::store
