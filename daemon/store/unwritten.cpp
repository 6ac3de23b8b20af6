// What the disk has refused: chunks that wait in bounded memory, and the count of those that could
// not.
#include <algorithm>

#include "common/base/error.hpp"
#include "common/base/output_file.hpp"
#include "common/base/string_output.hpp"
#include "daemon/runtime/log.hpp"
#include "daemon/store/repository.hpp"
#include "format/tfin/loss_chunk.hpp"
#include "format/tfin/writer.hpp"

namespace tailfin::daemon {
namespace {

constexpr size_t kMaxWaitingEndedStreams = 4096;

QueuedChunk MakeLossChunk(const model::Process& process, const model::Loss& loss) {
  StringOutput output;
  tfin::WriteLossChunk(process, loss, *tfin::MakeWriter(output));
  return {{output.bytes.size(), loss.range, 1, loss.events, 0, true},
          std::make_shared<const std::string>(std::move(output.bytes))};
}

}  // namespace

std::string StoredStream::UnwrittenChunks() const {
  std::string bytes;
  for (const model::Loss& loss : losses) bytes += *MakeLossChunk(identity.process, loss).bytes;
  for (const QueuedChunk& chunk : queued) bytes += *chunk.bytes;
  return bytes;
}

void StoredStream::AddLoss(const model::Loss& loss) {
  const auto known = std::ranges::find(losses, loss.cause, &model::Loss::cause);
  if (known == losses.end()) return losses.push_back(loss);
  known->range.Extend(loss.range);
  known->events += loss.events;
  known->bytes += loss.bytes;
}

void Repository::Queue(uint64_t id, std::string chunk, const tfin::ChunkTotals& totals) {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  if (found == streams_.end()) return;
  StoredStream& stream = found->second;
  const uint64_t size = chunk.size();
  stream.queued.push_back(
      {{size, totals.range, totals.events(), totals.dropped, totals.last_serial, true},
       std::make_shared<const std::string>(std::move(chunk))});
  stream.queued_bytes += size;
  queued_bytes_ += size;
  while (stream.is_behind() && WriteOldestUnwritten(stream)) {
  }
  while (queued_bytes_ > kMaxQueuedBytes) DiscardQueuedChunk();
}

void Repository::QueueBatch(model::Chunk chunk, const model::Batch& batch) {
  chunk.constants.ApplySymbols();
  StringOutput output;
  const auto writer = tfin::MakeWriter(output);
  writer->Write(chunk, batch);
  writer->EndChunk(chunk);
  Queue(chunk.process.stream, std::move(output.bytes),
        {batch.Range(), {batch.rows()}, model::CountDropped(chunk.constants, batch)});
}

bool Repository::IsBehind(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = streams_.find(id);
  return found != streams_.end() && found->second.is_behind();
}

StoredChunk Repository::Dequeue(StoredStream& stream) {
  const StoredChunk chunk = stream.queued.front().facts;
  stream.queued.pop_front();
  stream.queued_bytes -= chunk.size;
  queued_bytes_ -= chunk.size;
  return chunk;
}

// As on disk, the user who holds most pays, with the oldest of their noisiest stream.
void Repository::DiscardQueuedChunk() {
  std::map<uid_t, uint64_t> by_owner;
  for (const auto& [id, stream] : streams_) by_owner[stream.identity.owner] += stream.queued_bytes;
  const auto weight = [&](const auto& entry) {
    return std::pair(by_owner[entry.second.identity.owner], entry.second.queued_bytes);
  };
  StoredStream& stream = std::ranges::max_element(streams_, {}, weight)->second;
  const StoredChunk chunk = Dequeue(stream);
  if (chunk.range.empty()) return;
  stream.AddLoss({chunk.range, "the disk took no more", chunk.events + chunk.dropped, chunk.size});
}

// Under the lock, so that a dump finds the chunk in memory or on disk, and never in both.
bool Repository::WriteOldestUnwritten(StoredStream& stream) {
  const bool is_loss = !stream.losses.empty();
  const QueuedChunk chunk = is_loss ? MakeLossChunk(stream.identity.process, stream.losses.front())
                                    : stream.queued.front();
  const model::Nanos start = stream.TakeChunkStart();
  const std::string path = stream.ChunkPath(start);
  try {
    MakeRoom(chunk.facts.size);
    WriteChunk(path, 0, *chunk.bytes);
  } catch (const Error&) {
    unlink(path.c_str());
    return false;
  }
  if (is_loss) stream.losses.erase(stream.losses.begin());
  stream.chunks[start] = is_loss ? chunk.facts : Dequeue(stream);
  stream.chunk_bytes += chunk.facts.size;
  bytes_ += chunk.facts.size;
  Account& account = accounts_[stream.identity.owner];
  account.events += chunk.facts.events;
  account.dropped += chunk.facts.dropped;
  account.written_bytes += chunk.facts.size;
  if (durable_) unsynced_.push_back(path);
  if (stream.ended != 0 && !stream.is_behind()) {
    Save(stream);
    CollectPending(stream);
  }
  return true;
}

void Repository::WriteUnwritten(std::unique_lock<std::mutex>& lock) {
  std::vector<uint64_t> behind;
  for (const auto& [id, stream] : streams_) {
    if (stream.is_behind()) behind.push_back(id);
  }
  std::multimap<model::Nanos, uint64_t> waiting_by_end;
  for (const uint64_t id : behind) {
    for (auto stream = streams_.find(id); stream != streams_.end() && stream->second.is_behind();
         stream = streams_.find(id)) {
      if (!WriteOldestUnwritten(stream->second)) {
        if (stream->second.ended != 0) waiting_by_end.emplace(stream->second.ended, id);
        break;
      }
      lock.unlock();  // Lets the streams' own threads in.
      lock.lock();
    }
  }
  // Even counts take memory, and processes may come and go for days.
  while (waiting_by_end.size() > kMaxWaitingEndedStreams) {
    const auto stream = streams_.find(waiting_by_end.extract(waiting_by_end.begin()).mapped());
    if (stream == streams_.end()) continue;
    GiveUpUnwritten(stream->second);
    RemoveIfSpent(stream->second);
  }
}

void Repository::GiveUpUnwritten(StoredStream& stream) {
  if (!stream.is_behind()) return;
  uint64_t events = 0;
  for (const model::Loss& loss : std::exchange(stream.losses, {})) events += loss.events;
  while (!stream.queued.empty()) {
    const StoredChunk chunk = Dequeue(stream);
    events += chunk.events + chunk.dropped;
  }
  LogWarning(
      "events are lost, since the disk never took them",
      {{"pid", int64_t{stream.identity.process.pid}}, {"events", static_cast<int64_t>(events)}});
}

}  // namespace tailfin::daemon
