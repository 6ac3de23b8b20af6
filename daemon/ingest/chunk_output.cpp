#include "daemon/ingest/chunk_output.hpp"

#include "daemon/ingest/open_chunk.hpp"

namespace tailfin::daemon {

model::Nanos DiskOutput::BeginChunk() {
  is_first_ = true;
  return start_ = repository_.TakeChunkStart(stream_);
}

void DiskOutput::Append(const std::string& records, const tfin::ChunkTotals& totals, bool seals) {
  try {
    repository_.Append(stream_, start_, std::exchange(is_first_, false), records, totals, seals);
  } catch (const Error& error) {
    throw DiskRefusal(error.what());
  }
}

void DiskOutput::KeepRefused(const model::Chunk& chunk, const model::Batch& batch) {
  repository_.QueueBatch(chunk, batch);
}

model::Nanos BacklogOutput::BeginChunk() {
  held_.clear();
  return repository_.TakeChunkStart(stream_);
}

void BacklogOutput::Append(const std::string& records, const tfin::ChunkTotals& totals,
                           bool seals) {
  held_ += records;
  if (seals) repository_.Queue(stream_, std::exchange(held_, {}), totals);
}

void StoreLoss(Repository& repository, const model::Process& process, const model::Loss& loss) {
  DiskOutput output(repository, process.stream);
  OpenChunk chunk(output, process);
  chunk.AddLoss(loss);
  chunk.Seal();
}

}  // namespace tailfin::daemon
