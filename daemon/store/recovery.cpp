#include "daemon/store/recovery.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/queued_chunk.hpp"
#include "format/tfin/chunk_spans.hpp"

namespace tailfin::daemon::store {
namespace {

bool IsOfThisBoot(const StreamIdentity& identity) {
  static const std::string boot = ReadWholeFile("/proc/sys/kernel/random/boot_id").value_or("");
  return !identity.boot.empty() && boot.starts_with(identity.boot);
}

// Fills in a stream's chunks from their files.
class ChunkRecovery {
 public:
  // What `stream` lists at first is taken from its record, and may be out of date.
  ChunkRecovery(StoredStream& stream, std::set<model::Nanos> starts)
      : stream_(stream), listed_(std::exchange(stream.chunks, {})), unread_(std::move(starts)) {
    stream.chunk_bytes = 0;
    for (const model::Nanos start : unread_) {
      start_by_id_[tfin::ChunkId(stream.identity.process, start)] = start;
    }
  }

  // Gives the starts of the chunks that it has sealed.
  std::vector<model::Nanos> Run() {
    while (!unread_.empty()) {
      const model::Nanos start = unread_.extract(unread_.begin()).value();
      const std::string path = stream_.ChunkPath(start);
      StoredChunk chunk{.is_sealed = true};
      try {
        chunk = Read(start, path);
      } catch (const SystemError& error) {
        // It counts against the budget, and is evicted in its turn.
        LogWarning("a chunk cannot be read", {{"cause", error.what()}});
        stream_.AddLoss({{start, start}, std::string(kChunkIsUnreadable)});
        chunk.size = SizeOf(path).value_or(0);
      }
      if (chunk.size == 0) {
        RemoveFile(path);
        continue;
      }
      stream_.chunks[start] = chunk;
      stream_.chunk_bytes += chunk.size;
    }
    return std::move(newly_sealed_);
  }

 private:
  StoredChunk Read(model::Nanos start, const std::string& path) {
    const File reader = OpenFile(path);
    if (IsMergedAsListed(start, reader.Size())) return listed_.at(start);
    if (const auto totals = tfin::IdOfOnlyChunk(reader) ? tfin::ReadTotals(reader) : std::nullopt) {
      return SealedChunk(reader.Size(), *totals);
    }
    File file = OpenFile(path, O_RDWR | O_APPEND);
    std::vector<tfin::ChunkSpan> spans = tfin::ListChunks(file, 0, file.Size());
    if (spans.size() > 1) SettleMerge(file, spans);
    return spans.size() > 1 ? SumChunks(file, spans) : SealOnlyChunk(start, file);
  }

  // A merged file was synced before it was listed, so its many indexes need not be read again.
  bool IsMergedAsListed(model::Nanos start, uint64_t size) const {
    const auto listed = listed_.find(start);
    return listed != listed_.end() && listed->second.merged_chunks != 0 &&
           listed->second.size == size &&
           (unread_.empty() || *unread_.begin() > listed->second.last_merged_start);
  }

  // A merge copies chunks to the end of a file, syncs that, and then removes their own files. So a
  // copy whose original has gone is durable, and so is every copy before it. The later copies may
  // be torn, but their originals are all there.
  void SettleMerge(File& file, std::vector<tfin::ChunkSpan>& spans) {
    while (spans.size() > 1 && OriginalOf(spans.back())) spans.pop_back();
    if (file.Size() != spans.back().end) file.Truncate(spans.back().end);
    for (const tfin::ChunkSpan& span : spans) {
      const std::optional<model::Nanos> original = OriginalOf(span);
      if (!original) continue;
      RemoveFile(stream_.ChunkPath(*original));
      unread_.erase(*original);
    }
  }

  std::optional<model::Nanos> OriginalOf(const tfin::ChunkSpan& span) const {
    const auto found = start_by_id_.find(span.id);
    if (found == start_by_id_.end() || !unread_.contains(found->second)) return std::nullopt;
    return found->second;
  }

  static StoredChunk SumChunks(const File& file, const std::vector<tfin::ChunkSpan>& spans) {
    StoredChunk sum = SealedChunk(file.Size(), tfin::Summarize(file, spans.front()).totals);
    for (auto span = spans.begin() + 1; span != spans.end(); ++span) {
      const tfin::ChunkSummary summary = tfin::Summarize(file, *span);
      sum.Absorb(summary.start, SealedChunk(0, summary.totals));
    }
    return sum;
  }

  StoredChunk SealOnlyChunk(model::Nanos start, File& file) {
    const tfin::Sealed sealed = tfin::Seal(file);
    newly_sealed_.push_back(start);
    // What a killed daemon was writing is still in shared memory, or else the registry marks the
    // gap.
    if (sealed.torn_bytes != 0 && (stream_.ended != 0 || !IsOfThisBoot(stream_.identity))) {
      const model::Nanos from = std::max(start, sealed.totals.range.to);
      stream_.AddLoss({{from, from}, std::string(kChunkIsMissing), 0, sealed.torn_bytes});
    }
    return SealedChunk(file.Size(), sealed.totals);
  }

  StoredStream& stream_;
  const std::map<model::Nanos, StoredChunk> listed_;
  std::set<model::Nanos> unread_;
  std::unordered_map<uint64_t, model::Nanos> start_by_id_;
  std::vector<model::Nanos> newly_sealed_;
};

// For a stream whose own file is lost: every chunk says whose it is.
void CompleteIdentity(const Site& site, StoredStream& stream) {
  struct Namer final : model::Sink {
    bool TakeTotals(const model::Chunk& chunk, const model::Totals& /*totals*/) override {
      process = chunk.process;
      return true;
    }
    void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
    model::Process process;
  } namer;
  model::Process& process = stream.identity.process;
  stream.identity.began = stream.chunks.empty() ? site.clock.Now() : stream.chunks.begin()->first;
  for (const auto& [start, chunk] : stream.chunks) {
    if (chunk.range.empty()) continue;
    tfin::Read(OpenFile(stream.ChunkPath(start)), chunk.size, {}, namer);
    if (namer.process.stream != process.stream || namer.process.pid != process.pid) continue;
    process = namer.process;
    return;
  }
}

// A record and a file cannot change in one step. So the record first says what is about to happen,
// and the file then shows whether it did.
void SettleAnnouncedFiles(StoredStream& stream, RecordNotes& notes,
                          std::set<model::Nanos>& starts) {
  for (const model::Nanos start : notes.evicted_files) {
    if (starts.erase(start) != 0) RemoveFile(stream.ChunkPath(start));
  }
  const NextFile next = std::exchange(notes.next_file, {});
  if (next.size == 0 || !starts.contains(next.start)) return;
  if (SizeOf(stream.ChunkPath(next.start)).value_or(0) < next.size) {
    RemoveFile(stream.ChunkPath(next.start));
    starts.erase(next.start);
    return;
  }
  stream.losses.clear();
  for (const StoredLoss& loss : next.losses) stream.AddLoss(loss);
}

void NoteMissingEvents(StoredStream& stream, RecordNotes& notes) {
  StoredChunk all;
  for (const auto& [start, chunk] : stream.chunks) all.Absorb(start, chunk);
  const uint64_t found = all.events + all.dropped;
  const uint64_t expected = std::exchange(notes.events, found);
  const uint64_t expected_records = std::exchange(notes.loss_records, all.loss_records);
  if (found >= expected) return;
  // A record of a loss that has gone is not one more lost event.
  const uint64_t records = expected_records - std::min(expected_records, all.loss_records);
  const uint64_t missing = expected - found - std::min(expected - found, records);
  const model::Nanos from = std::max(stream.identity.began, stream.evicted_until);
  stream.AddLoss(
      {{from, std::max(stream.LastEvent(), stream.ended)}, std::string(kChunkIsMissing), missing});
}

}  // namespace

bool IsNote(const std::string& name) {
  return name != "stream" && name != "definitions" && !name.ends_with(".new") && !StartInName(name);
}

std::optional<Recovered> RecoverStream(const Site& site, uint32_t pid, uint64_t id, uid_t owner,
                                       std::optional<StreamRecord> spare) {
  const StoredStream nameless{{.process = {.pid = pid, .stream = id}, .boot = "", .owner = owner},
                              site.FolderOf(pid, id)};
  const std::string& folder = nameless.folder;
  const std::vector<std::string> names = ListFolder(folder);
  const std::string bytes = ReadSmallFile(nameless.IdentityPath()).value_or("");
  std::optional<StreamRecord> saved = DecodeRecord(bytes);
  if (saved &&
      (saved->stream.identity.process.stream != id || saved->stream.identity.process.pid != pid)) {
    throw Error("its name is that of another stream");
  }
  if (spare && (!saved || spare->notes.revision > saved->notes.revision)) saved = std::move(spare);
  const bool is_known = saved.has_value();

  Recovered result{std::move(saved).value_or(StreamRecord{nameless}), bytes.size()};
  auto& [stream, notes] = result.record;
  stream.folder = folder;
  notes.note_room = 0;
  std::set<model::Nanos> starts;
  for (const std::string& name : names) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (const auto start = StartInName(name)) {
      starts.insert(*start);
    } else if (name.ends_with(".new")) {
      RemoveFile(path);
    } else if (name != "stream") {
      (IsNote(name) ? notes.note_room : result.journal_room) +=
          site.RoomFor(SizeOf(path).value_or(0));
    }
  }
  if (!is_known && starts.empty()) {
    RemoveTree(folder);
    return std::nullopt;
  }
  notes.folder_room = SizeOf(folder) ? RoomOfFolder(site, folder) : 0;
  SettleAnnouncedFiles(stream, notes, starts);
  result.newly_sealed = ChunkRecovery(stream, std::move(starts)).Run();
  if (!is_known) {
    LogWarning("a stream's file is damaged, and is made anew from its chunks",
               {{"folder", folder}});
    CompleteIdentity(site, stream);
  }
  NoteMissingEvents(stream, notes);
  result.is_saved = notes.lists_chunks && EncodeRecord(stream, notes, bytes.size()) == bytes;
  return result;
}

}  // namespace tailfin::daemon::store
