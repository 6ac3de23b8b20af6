#include "daemon/store/stream.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <cstdio>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"

namespace tailfin::daemon::store {
namespace {

// A record is rewritten with every eviction, so it lists no more chunks than about fill a block. A
// stream with more stays in memory; merging leaves that only to those whose chunks are large.
constexpr size_t kMostListedChunks = 80;
// With fewer files than this, a folder takes one block on every file system that we know.
constexpr size_t kFewFiles = 64;

}  // namespace

Stream::Stream(const Site& site, uint32_t pid, uint64_t id)
    : site_(site),
      pid_(pid),
      id_(id),
      state_{{}, site.FolderOf(pid, id)},
      keeps_record_(site.is_durable) {}

StoredStream Stream::Copy() const {
  const std::lock_guard lock(state_lock_);
  return state_;
}

StoredStream Stream::CopyToRead() {
  std::unique_lock replacement(folder_lock_, std::defer_lock);
  std::unique_lock lock(state_lock_);
  if (is_replacing_chunk_) {
    lock.unlock();
    replacement.lock();
    lock.lock();
  }
  if (!state_.chunks.empty()) {
    last_read_chunk_ = std::max(last_read_chunk_, state_.chunks.rbegin()->first);
  }
  return state_;
}

bool Stream::IsKnownToReader(model::Nanos start) const {
  const std::lock_guard lock(state_lock_);
  return start <= last_read_chunk_;
}

model::Nanos Stream::TakeChunkStart() {
  const model::Nanos now = site_.clock.Now();
  const std::lock_guard lock(state_lock_);
  return last_chunk_start_ = std::max(now, last_chunk_start_ + 1);
}

uint64_t Stream::GrowthFor(model::Nanos start, uint64_t size) const {
  const std::lock_guard lock(state_lock_);
  const auto chunk = state_.chunks.find(start);
  const uint64_t before = chunk == state_.chunks.end() ? 0 : chunk->second.size;
  const uint64_t folder_and_record = has_folder_ ? 0 : 2 * site_.block_size;
  return site_.RoomFor(before + size) - site_.RoomFor(before) + folder_and_record;
}

std::optional<uint64_t> Stream::NextUnwrittenSize() const {
  constexpr uint64_t kLossChunkSize = 1024;
  const std::lock_guard lock(state_lock_);
  if (!state_.is_behind()) return std::nullopt;
  return state_.losses.empty() ? state_.queued.front().facts.size : kLossChunkSize;
}

size_t Stream::CountFiles() const {
  const std::lock_guard lock(state_lock_);
  return state_.chunks.size();
}

uint64_t Stream::JournalRoom() {
  const std::lock_guard lock(folder_lock_);
  return journal_room_;
}

const StoredChunk* Stream::FindChunk(model::Nanos start) const {
  const auto found = state().chunks.find(start);
  return found == state_.chunks.end() ? nullptr : &found->second;
}

void Stream::Begin(const StreamIdentity& identity, const std::string& settings, bool is_sampled) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.identity = identity;
  state_.settings = settings;
  state_.is_sampled = is_sampled;
}

void Stream::Adopt(Recovered recovered) {
  folder_lock_.AssertHeld();
  StoredStream& stream = recovered.record.stream;
  notes_ = recovered.record.notes;
  notes_.events = notes_.loss_records = 0;  // Insert counts them.
  notes_.next_file = {};
  newly_sealed_ = std::move(recovered.newly_sealed);
  record_size_ = recovered.record_size;
  journal_room_ = recovered.journal_room;
  keeps_record_ = true;
  is_saved_ = true;
  if (!recovered.is_saved) MarkChanged();
  has_given_up_folder_ = notes_.folder_room == 0;
  const std::lock_guard lock(state_lock_);
  has_folder_ = !has_given_up_folder_;
  state_.identity = std::move(stream.identity);
  state_.settings = std::move(stream.settings);
  state_.ended = stream.ended;
  state_.evicted_events = stream.evicted_events;
  state_.evicted_until = stream.evicted_until;
  state_.is_sampled = stream.is_sampled;
  state_.ending = std::move(stream.ending);
  state_.losses = std::move(stream.losses);
  for (const auto& [start, chunk] : stream.chunks) Insert(start, chunk);
  for (const model::Nanos start : notes_.evicted_files) {
    last_chunk_start_ = std::max(last_chunk_start_, start);
  }
  // A reader may have been told of these before the stream left memory.
  last_read_chunk_ = last_chunk_start_;
}

bool Stream::Reload(uid_t owner) {
  const std::string bytes = ReadSmallFile(state().IdentityPath()).value_or("");
  std::optional<StreamRecord> record = DecodeRecord(bytes);
  if (record && record->notes.lists_chunks) {
    Adopt({std::move(*record), bytes.size(), 0, true});
    is_parked_ = !state_.losses.empty();
    return true;
  }
  // Only a stream that has ended leaves memory, though a damaged record no longer says so.
  std::optional<Recovered> recovered;
  try {
    recovered = RecoverStream(site_, pid_, id_, owner);
  } catch (const Error& error) {
    const auto* const failure = dynamic_cast<const SystemError*>(&error);
    if (failure != nullptr && IsShortage(failure->code())) throw;
    // It is forgotten, or eviction would meet the same trouble for ever.
    LogWarning("a folder is left alone", {{"path", folder()}, {"cause", error.what()}});
  }
  is_removed_ = !recovered;
  if (is_removed_) return false;
  Adopt(std::move(*recovered));
  if (state_.ended == 0) SetEnd(state_.LastEvent());
  return false;
}

void Stream::SetSettings(const std::string& settings, bool is_sampled) {
  if (state().settings == settings && state_.is_sampled == is_sampled) return;
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.settings = settings;
  state_.is_sampled = is_sampled;
}

void Stream::SetLabels(const settings::Labels& labels) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.identity.process.labels = labels;
}

void Stream::AddRule(const std::string& selector) {
  constexpr size_t kMostRules = 16;
  const std::vector<std::string>& rules = state().identity.rules;
  if (std::ranges::count(rules, selector) != 0 || rules.size() == kMostRules) return;
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.identity.rules.push_back(selector);
}

void Stream::SetEnding(const std::string& ending) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.ending = ending;
}

void Stream::SetEnd(model::Nanos time) {
  if (state().ended == time) return;
  MarkChanged();
  is_parked_ = false;
  if (time != 0 && site_.is_durable) {
    RemoveFile(state_.JournalPath());
    journal_room_ = 0;
    is_writing_journal_ = false;
  }
  const std::lock_guard lock(state_lock_);
  state_.ended = time;
}

void Stream::KeepRecord() {
  MarkChanged();
  keeps_record_ = true;
}

void Stream::WriteChunk(model::Nanos start, uint64_t size_before, std::string_view records) {
  const std::string path = state().ChunkPath(start);
  if (size_before != 0) {
    File file = OpenFile(path, O_WRONLY | O_APPEND);
    if (file.Size() != size_before) throw SystemError(path + " has been changed", ESTALE);
    return file.Write(records);
  }
  // A chunk must not be on disk before the record that says whose it is.
  has_given_up_folder_ = false;
  if (!has_folder_) Save();
  File file = CreateFile(path, O_WRONLY | O_EXCL);
  NoteFolderIsMade();
  if (state_.chunks.size() >= kFewFiles) notes_.folder_room = RoomOfFolder(site_, folder());
  file.Write(records);
}

void Stream::PutChunk(model::Nanos start, const StoredChunk& chunk) {
  MarkChunksChanged();
  const std::lock_guard lock(state_lock_);
  Insert(start, chunk);
}

bool Stream::ReplaceUnreadChunk(model::Nanos start, const std::string& draft, uint64_t size) {
  StoredChunk chunk = *FindChunk(start);
  std::unique_lock lock(state_lock_);
  if (start <= last_read_chunk_) return false;
  is_replacing_chunk_ = true;
  lock.unlock();
  const bool is_replaced = RenameFile(draft, state_.ChunkPath(start));
  chunk.size = size;
  if (is_replaced) PutChunk(start, chunk);
  lock.lock();
  is_replacing_chunk_ = false;
  return is_replaced;
}

void Stream::CountAsEvicted(model::Nanos start) {
  MarkChanged();
  // Files are removed without the lock, so those of other threads may still be there.
  std::erase_if(notes_.evicted_files,
                [&](model::Nanos earlier) { return !SizeOf(state_.ChunkPath(earlier)); });
  notes_.evicted_files.push_back(start);
  const std::lock_guard lock(state_lock_);
  const StoredChunk chunk = Extract(start);
  state_.evicted_events += chunk.EventsAtStake();
  state_.evicted_until = std::max(state_.evicted_until, chunk.range.to);
}

void Stream::CountAsMissing(model::Nanos start) {
  MarkChanged();
  is_parked_ = false;
  const std::lock_guard lock(state_lock_);
  const StoredChunk chunk = Extract(start);
  state_.AddLoss({chunk.range, std::string(kChunkIsMissing), chunk.EventsAtStake(), chunk.size});
}

void Stream::CountAsMerged(model::Nanos host, const std::vector<model::Nanos>& starts) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  StoredChunk merged = Extract(host);
  for (const model::Nanos start : starts) merged.Absorb(start, Extract(start));
  Insert(host, merged);
}

void Stream::AddLoss(const StoredLoss& loss) {
  MarkChanged();
  is_parked_ = false;
  const std::lock_guard lock(state_lock_);
  state_.AddLoss(loss);
}

void Stream::Enqueue(QueuedChunk chunk) {
  MarkChunksChanged();
  is_parked_ = false;
  const std::lock_guard lock(state_lock_);
  state_.queued_bytes += chunk.facts.size;
  state_.queued.push_back(std::move(chunk));
}

uint64_t Stream::DiscardOldestQueued(std::string_view cause) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  const uint64_t events = state_.queued.front().CountAsLost(cause, state_.losses);
  PopQueued();
  return events;
}

// The record counts these events as lost. It must name their file before that exists, or a kill
// would leave them both there and lost.
void Stream::WriteNextOfBacklog(model::Nanos start, std::string_view bytes) {
  if (site_.is_durable && (state().ended != 0 || !state_.losses.empty())) {
    notes_.next_file = NextFile{start, bytes.size(), LossesToRecord(state_, true)};
    MarkChanged();
    if (has_folder_) Save();  // Otherwise WriteChunk does that.
  }
  try {
    WriteChunk(start, 0, bytes);
  } catch (const SystemError&) {
    notes_.next_file = {};
    throw;
  }
  notes_.next_file = {};
}

void Stream::CountAsWritten(model::Nanos start, const StoredChunk& chunk) {
  const bool is_loss = !state().losses.empty();
  is_loss ? MarkChanged() : MarkChunksChanged();
  const std::lock_guard lock(state_lock_);
  if (is_loss) {
    state_.losses.erase(state_.losses.begin());
  } else {
    PopQueued();
  }
  Insert(start, chunk);
}

bool Stream::Park() {
  Assert(state().queued.empty() && state_.ended != 0, "a stream is parked too early");
  AskForFolder();
  Save();
  return is_parked_ = keeps_record_ && is_saved_;
}

void Stream::ForgetLosses() {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  for (const StoredLoss& loss : std::exchange(state_.losses, {})) {
    state_.evicted_events += loss.events;
  }
}

bool Stream::IsEmptied() const {
  return !is_removed_ && state().ended != 0 && state_.chunks.empty() && !state_.is_behind();
}

void Stream::InheritEvicted(const StoredStream& other) {
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  state_.identity.began = std::min(state_.identity.began, other.identity.began);
  state_.ended = std::max(state_.ended, other.ended);
  state_.evicted_events += other.evicted_events;
  state_.evicted_until = std::max(state_.evicted_until, other.evicted_until);
}

void Stream::BeginJournalWrite(uint64_t size) {
  folder_lock_.AssertHeld();
  journal_room_ = std::max(journal_room_, site_.RoomFor(size));
  is_writing_journal_ = true;
  has_given_up_folder_ = false;  // Settle then makes it.
}

void Stream::EndJournalWrite(uint64_t size) {
  folder_lock_.AssertHeld();
  journal_room_ = site_.RoomFor(size);
  is_writing_journal_ = false;
}

void Stream::WriteNote(const std::string& name, std::string_view bytes) {
  folder_lock_.AssertHeld();
  const std::string path = fmt::format("{}/{}", folder(), name);
  const uint64_t before = std::min(notes_.note_room, site_.RoomFor(SizeOf(path).value_or(0)));
  ReplaceSmallFile(path, bytes);
  NoteFolderIsMade();
  SetNoteRoom(notes_.note_room - before + site_.RoomFor(bytes.size()));
}

void Stream::SetNoteRoom(uint64_t room) {
  if (std::exchange(notes_.note_room, room) != room) MarkChunksChanged();
}

void Stream::NoteRecordIsMissing() {
  if (!keeps_record_ || record_size_ == 0) return;
  record_size_ = 0;
  MarkChanged();
}

void Stream::GiveUpFolder() {
  Assert(state().chunks.empty(), "a folder is given up with chunks in it");
  if (state_.ended != 0 || journal_room_ == 0) RemoveFolder();
}

// The new folder gets links to the same files, so a reader finds the same in either.
void Stream::ShrinkFolder() {
  constexpr size_t kMostLinks = 512;  // The stream's own thread may be waiting.
  constexpr uint64_t kLeastWaste = 32 << 10, kRoomPerName = 128;
  const size_t count = state().chunks.size();
  if (count == 0 || count > kMostLinks || !may_shrink_folder_ || is_writing_journal_ ||
      notes_.folder_room < site_.block_size + count * kRoomPerName + kLeastWaste) {
    return;
  }
  const std::string draft = folder() + ".new";
  bool is_whole = mkdir(draft.c_str(), 0700) == 0;
  try {
    for (const std::string& name : is_whole ? ListFolder(folder()) : std::vector<std::string>()) {
      const std::optional<model::Nanos> start = StartInName(name);
      if (start ? !state_.chunks.contains(*start) : name.ends_with(".new")) continue;
      is_whole &= LinkFile(fmt::format("{}/{}", folder(), name), fmt::format("{}/{}", draft, name));
    }
  } catch (const SystemError&) {
    is_whole = false;
  }
  may_shrink_folder_ = is_whole && RenameFile(draft, folder(), RENAME_EXCHANGE);
  RemoveTree(draft);
  notes_.folder_room = RoomOfFolder(site_, folder());
  MarkChunksChanged();
}

void Stream::Save() {
  folder_lock_.AssertHeld();
  if (is_saved() || has_given_up_folder_) return;
  for (const bool lists_chunks : {true, false}) {
    if (lists_chunks && state_.chunks.size() > kMostListedChunks) continue;
    try {
      WriteRecord(lists_chunks);
      is_saved_ = true;
      return;
    } catch (const SystemError&) {
      // The stream's chunks meet the same trouble, and it is told there. Without the list, the
      // record may fit in the room that it has.
      if (record_size_ == 0) break;
    }
  }
  if (record_size_ != 0) return;
  RemoveFile(state_.IdentityPath());
  if (!has_folder_) RemoveEmptyFolder(folder());
}

// A record is rewritten in place, which takes no room on a full disk. The kernel does not interrupt
// a write within a page, so a kill cannot tear it. A longer one is replaced, if the disk allows.
void Stream::WriteRecord(bool lists_chunks) {
  constexpr size_t kPageSize = 4096;
  RecordNotes notes = notes_;
  notes.lists_chunks = lists_chunks;
  notes.folder_room = std::max(notes.folder_room, site_.block_size);
  const std::string bytes = EncodeRecord(state_, notes, record_size_);
  bool is_in_place = record_size_ == 0 || bytes.size() <= kPageSize;
  try {
    if (!is_in_place) ReplaceSmallFile(state_.IdentityPath(), bytes);
  } catch (const SystemError&) {
    if (site_.RoomFor(bytes.size()) > site_.RoomFor(record_size_)) throw;
    is_in_place = true;
  }
  if (is_in_place) {
    CreateFile(state_.IdentityPath(), O_WRONLY | (record_size_ == 0 ? O_TRUNC : 0)).Write(bytes);
  }
  notes_ = notes;
  record_size_ = bytes.size();
  NoteFolderIsMade();
}

void Stream::Settle() {
  if (is_removed_) return;
  if (!IsEmptied()) return Save();
  RemoveFolder();
  // The one reader of a repository that is not durable must learn what was evicted.
  // Catalog::SumUpEmptied bounds the number of such streams.
  is_removed_ = site_.is_durable || state_.evicted_events == 0;
}

std::string Stream::ShortRecord() const {
  return EncodeRecord(state(), {.revision = notes_.revision,
                                .events = notes_.events,
                                .evicted_files = notes_.evicted_files,
                                .loss_records = notes_.loss_records});
}

bool Stream::MayLeaveMemory() const {
  return is_removed_ || (state().ended != 0 && keeps_record_ && is_saved_ && notes_.lists_chunks &&
                         (is_parked_ || !state_.is_behind()));
}

uint64_t Stream::Room() const {
  folder_lock_.AssertHeld();
  return notes_.folder_room + site_.RoomFor(record_size_) + notes_.note_room + journal_room_ +
         chunk_room_;
}

Standing Stream::GetStanding() const {
  const StreamIdentity& identity = state().identity;
  const bool has_ended = state_.ended != 0;
  Standing standing{.id = id_,
                    .pid = pid_,
                    .owner = identity.owner,
                    .began = identity.began,
                    .program = identity.process.name,
                    .has_ended = has_ended,
                    .room = Room(),
                    .evictable_room = has_ended || journal_room_ == 0 ? Room() : chunk_room_};
  if (!state_.chunks.empty()) {
    standing.oldest = state_.chunks.begin()->second.LastTime(state_.chunks.begin()->first);
  } else if (is_parked_) {
    standing.oldest = state_.ended;
  }
  return standing;
}

void Stream::MarkChanged() {
  folder_lock_.AssertHeld();
  is_saved_ = false;
  ++notes_.revision;
}

// The next daemon reads the chunks of a stream that lasts, so its record may lag behind them.
void Stream::MarkChunksChanged() {
  if (state().ended != 0) MarkChanged();
}

void Stream::NoteFolderIsMade() {
  has_given_up_folder_ = false;
  if (has_folder_) return;
  notes_.folder_room = site_.block_size;
  const std::lock_guard lock(state_lock_);
  has_folder_ = true;
}

void Stream::RemoveFolder() {
  if (record_size_ != 0) RemoveFile(state_.IdentityPath());
  if (has_folder_) RemoveTree(folder());
  notes_.folder_room = notes_.note_room = record_size_ = journal_room_ = 0;
  has_given_up_folder_ = true;
  MarkChanged();
  const std::lock_guard lock(state_lock_);
  has_folder_ = false;
}

void Stream::Insert(model::Nanos start, const StoredChunk& chunk) {
  state_lock_.AssertHeld();
  const StoredChunk before = std::exchange(state_.chunks[start], chunk);
  if (chunk.is_sealed) {
    open_chunks_.erase(start);
  } else {
    open_chunks_.insert(start);
  }
  state_.chunk_bytes += chunk.size - before.size;
  chunk_room_ += site_.RoomFor(chunk.size) - site_.RoomFor(before.size);
  notes_.events += chunk.events + chunk.dropped - before.events - before.dropped;
  notes_.loss_records += chunk.loss_records - before.loss_records;
  last_chunk_start_ = std::max({last_chunk_start_, start, chunk.last_merged_start});
}

StoredChunk Stream::Extract(model::Nanos start) {
  state_lock_.AssertHeld();
  const auto node = state_.chunks.extract(start);
  Assert(!node.empty(), "a chunk is removed twice");
  const StoredChunk chunk = node.mapped();
  open_chunks_.erase(start);
  state_.chunk_bytes -= chunk.size;
  chunk_room_ -= site_.RoomFor(chunk.size);
  notes_.events -= chunk.events + chunk.dropped;
  notes_.loss_records -= chunk.loss_records;
  return chunk;
}

StoredChunk Stream::PopQueued() {
  state_lock_.AssertHeld();
  const StoredChunk chunk = state_.queued.front().facts;
  state_.queued.pop_front();
  state_.queued_bytes -= chunk.size;
  return chunk;
}

}  // namespace tailfin::daemon::store
