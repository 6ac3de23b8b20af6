#include "daemon/store/backlog.hpp"

#include <algorithm>

#include "common/base/error.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/queued_chunk.hpp"
#include "format/model/constant_copier.hpp"
#include "format/tfin/chunk_spans.hpp"

namespace tailfin::daemon::store {
namespace {

// Even counts take memory, and processes may come and go for days.
constexpr size_t kMaxWaitingEndedStreams = 4096;

QueuedChunk MakeLossChunk(const model::Process& process, model::Nanos start,
                          const model::Loss& loss) {
  model::Constants constants;
  model::Batch batch;
  batch.tables.emplace_back(constants.types.Add(model::LossType()),
                            model::LossType().fields.size());
  model::AddLoss(loss, batch.tables[0], batch.strings);
  tfin::ChunkEncoder encoder(process, start);
  std::string bytes = encoder.Block(constants, batch);
  bytes += encoder.Index(constants);
  return {SealedChunk(bytes.size(), encoder.totals()),
          std::make_shared<const std::string>(std::move(bytes)), loss.range};
}

// A file is named after its chunk's start, as it would have been had the disk taken it at once.
model::Nanos StartForFile(Stream& stream, const QueuedChunk& chunk) {
  const std::optional<model::Nanos> start = tfin::StartOfChunk(*chunk.bytes);
  return start && stream.FindChunk(*start) == nullptr ? *start : stream.TakeChunkStart();
}

void LogLostEvents(const StoredStream& stream, uint64_t events) {
  if (events == 0) return;
  LogWarning(
      "events are lost, since the disk never took them",
      {{"pid", int64_t{stream.identity.process.pid}}, {"events", static_cast<int64_t>(events)}});
}

}  // namespace

void Backlog::Queue(uint64_t id, std::string chunk, const tfin::ChunkTotals& totals) {
  QueuedChunk queued = MakeQueuedChunk(std::move(chunk), totals);
  const StreamHandle handle = parts_.catalog.Acquire(id);
  {
    const StreamEdit stream(handle);
    if (!stream) return;
    const uint64_t before = stream->state().queued_bytes;
    stream->Enqueue(std::move(queued));
    Recount(*stream, before);
  }
  if (WriteAll(handle) != Outcome::kDone) DiscardExcess();
}

void Backlog::QueueBatch(model::Chunk chunk, const model::Batch& batch) {
  const StreamHandle handle = parts_.catalog.Acquire(chunk.process.stream);
  if (!handle || batch.rows() == 0) return;
  chunk.constants.ApplySymbols();
  model::Batch copy = batch;
  std::erase_if(copy.tables, [](const model::EventTable& table) { return table.rows() == 0; });
  model::Constants used;
  model::ConstantCopier(chunk.constants, used).Translate(copy);
  tfin::ChunkEncoder encoder(chunk.process, handle->TakeChunkStart());
  std::string bytes = encoder.Block(used, copy);
  bytes += encoder.Index(used);
  Queue(chunk.process.stream, std::move(bytes), encoder.totals());
}

void Backlog::Retry() {
  std::vector<std::pair<model::Nanos, uint64_t>> waiting_by_end;
  const std::vector<uint64_t> behind = parts_.catalog.ListBehind();
  const bool may_be_too_many = behind.size() > kMaxWaitingEndedStreams;
  for (const uint64_t id : behind) {
    // With thousands waiting, asking a full disk for each would cost more than the recording.
    if (!may_be_too_many && !parts_.evictor.MakeRoom(0, 0)) return;
    const StreamHandle handle = parts_.catalog.Acquire(id);
    if (!handle || WriteAll(handle) == Outcome::kDone || !may_be_too_many) continue;
    const StreamEdit stream(handle);
    if (stream && stream->state().ended != 0)
      waiting_by_end.emplace_back(stream->state().ended, id);
  }
  if (waiting_by_end.size() <= kMaxWaitingEndedStreams) return;
  std::ranges::sort(waiting_by_end);
  waiting_by_end.resize(waiting_by_end.size() - kMaxWaitingEndedStreams);
  for (const auto& [ended, id] : waiting_by_end) Retire(id);
}

void Backlog::GiveUpAll() {
  for (const uint64_t id : parts_.catalog.ListBehind()) {
    const StreamHandle handle = parts_.catalog.Acquire(id);
    const StreamEdit stream(handle);
    if (!stream || stream->state().queued.empty()) continue;
    LogLostEvents(stream->state(), DiscardQueue(*stream, kDiskTookNoMoreUntilEnd));
  }
}

Backlog::Outcome Backlog::WriteAll(const StreamHandle& handle) {
  for (;;) {
    if (const std::optional<Outcome> outcome = WriteOldest(handle)) return *outcome;
  }
}

std::optional<Backlog::Outcome> Backlog::WriteOldest(const StreamHandle& handle) {
  const std::optional<uint64_t> size = handle->NextUnwrittenSize();
  if (!size) return Outcome::kDone;
  uid_t owner = 0;
  FinalChunk written{handle->id(), 0, {}};
  {
    const auto room = parts_.evictor.MakeRoom(handle->GrowthFor(0, *size), *size);
    if (!room) return Outcome::kRefused;
    const StreamEdit stream(handle);
    if (!stream || !stream->state().is_behind()) return Outcome::kDone;
    const StoredStream& state = stream->state();
    const bool is_loss = !state.losses.empty();
    written.start =
        is_loss ? stream->TakeChunkStart() : StartForFile(*stream, state.queued.front());
    const QueuedChunk chunk =
        is_loss ? MakeLossChunk(state.identity.process, written.start, state.losses.front().View())
                : state.queued.front();
    try {
      stream->WriteNextOfBacklog(written.start, *chunk.bytes);
    } catch (const SystemError&) {
      RemoveFile(state.ChunkPath(written.start));
      return Outcome::kRefused;
    }
    const uint64_t before = state.queued_bytes;
    stream->CountAsWritten(written.start, chunk.facts);
    Recount(*stream, before);
    if (state.ended != 0 && !state.is_behind()) parts_.snapshots.CompleteAll(*stream);
    owner = state.identity.owner;
    written.facts = chunk.facts;
  }
  parts_.appender.Announce(owner, written);
  return std::nullopt;
}

// As on disk, the user who holds most pays, with the oldest of their noisiest stream.
void Backlog::DiscardExcess() {
  for (;;) {
    std::unique_lock lock(mutex_);
    if (bytes_ <= kMaxQueuedBytes) return;
    const auto bytes_of = [](const auto& owner) { return owner.second.bytes; };
    const uint64_t id =
        std::ranges::max_element(owners_, {}, bytes_of)->second.streams.rbegin()->second;
    lock.unlock();
    const StreamHandle handle = parts_.catalog.Acquire(id);
    const StreamEdit stream(handle);
    if (!stream || stream->state().queued.empty()) continue;  // It has just been written.
    const uint64_t before = stream->state().queued_bytes;
    stream->DiscardOldestQueued(kDiskTookNoMore);
    Recount(*stream, before);
  }
}

uint64_t Backlog::DiscardQueue(Stream& stream, std::string_view cause) {
  const uint64_t before = stream.state().queued_bytes;
  uint64_t events = 0;
  while (!stream.state().queued.empty()) events += stream.DiscardOldestQueued(cause);
  Recount(stream, before);
  return events;
}

// Its record keeps the count if the disk ever took that. Otherwise only the log does.
void Backlog::Retire(uint64_t id) {
  const StreamHandle handle = parts_.catalog.Acquire(id);
  const StreamEdit stream(handle);
  if (!stream || stream->state().ended == 0) return;
  DiscardQueue(*stream, kDiskTookNoMore);
  parts_.snapshots.CompleteAll(*stream);
  if (stream->Park()) return;
  uint64_t events = 0;
  for (const StoredLoss& loss : stream->state().losses) events += loss.events;
  LogLostEvents(stream->state(), events);
  stream->ForgetLosses();
}

void Backlog::Recount(const Stream& stream, uint64_t bytes_before) {
  const uint64_t bytes = stream.state().queued_bytes;
  const uid_t user = stream.state().identity.owner;
  const std::lock_guard lock(mutex_);
  Owner& owner = owners_[user];
  bytes_ += bytes - bytes_before;
  owner.bytes += bytes - bytes_before;
  owner.streams.erase({bytes_before, stream.id()});
  if (bytes != 0) owner.streams.emplace(bytes, stream.id());
  if (owner.streams.empty()) owners_.erase(user);
}

}  // namespace tailfin::daemon::store
