#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

OpenChunk& ChunkSeries::chunk() {
  if (!chunk_) chunk_ = std::make_unique<OpenChunk>(repository_, process_, aside, queues);
  return *chunk_;
}

EventDecoder& ChunkSeries::decoder() {
  if (!decoder_) decoder_ = std::make_unique<EventDecoder>(definitions_, chunk(), open_calls);
  return *decoder_;
}

void ChunkSeries::Gather(Moment moment) {
  for (const auto& contributor : contributors) contributor->Contribute(*this, moment);
  if (chunk_) chunk_->Write();
}

bool ChunkSeries::GatherFromBusy() {
  bool is_busy = false;
  for (const auto& contributor : contributors) {
    if (contributor->IsBusy()) contributor->Contribute(*this, Moment::kRoutine);
    is_busy |= contributor->IsBusy();
  }
  if (chunk_) chunk_->Write();
  return is_busy;
}

bool ChunkSeries::Seal() {
  if (!chunk_ || !chunk_->is_on_disk()) return false;
  Gather(Moment::kSeal);
  chunk_->Seal();
  Abandon();
  return true;
}

void ChunkSeries::Abandon() {
  decoder_.reset();
  chunk_.reset();
  ++generation_;
}

}  // namespace tailfin::daemon
