#include "format/input/damage_marker.hpp"

#include "format/tfin/loss_chunk.hpp"

namespace tailfin {

void DamageMarker::Note(const model::Damage& damage) {
  if (!pending_) pending_ = {model::TimeRange::Empty(), "the file is damaged"};
  pending_->bytes += damage.size;
}

tfin::OnCost DamageMarker::OnCost() {
  return [this](model::TimeRange range, uint64_t events) {
    if (!pending_) return;
    pending_->range = range;
    pending_->events = events;
  };
}

void DamageMarker::WriteLosses() {
  Settle();
  for (const auto& [process, loss] : std::exchange(losses_, {})) {
    tfin::WriteLossChunk(process, loss, next_);
  }
}

bool DamageMarker::TakeTotals(const model::Chunk& chunk, const model::Totals& totals) {
  if (!next_.TakeTotals(chunk, totals)) return false;
  Enter(chunk);
  Settle();
  return true;
}

void DamageMarker::BeginChunk(const model::Chunk& chunk) {
  Enter(chunk);
  next_.BeginChunk(chunk);
}

void DamageMarker::Write(const model::Chunk& chunk, const model::Batch& batch) {
  next_.Write(chunk, batch);
}

void DamageMarker::EndChunk(const model::Chunk& chunk) {
  next_.EndChunk(chunk);
  Settle();
}

void DamageMarker::Enter(const model::Chunk& chunk) {
  process_ = chunk.process;
  if (!chunk.range.empty()) range_ = chunk.range;
}

// A loss needs a time. Without one it waits for the next chunk.
void DamageMarker::Settle() {
  if (!pending_) return;
  if (pending_->range.empty()) pending_->range = range_;
  if (pending_->range.empty()) return;
  losses_.emplace_back(process_, *pending_);
  pending_.reset();
}

}  // namespace tailfin
