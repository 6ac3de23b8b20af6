#include "daemon/ingest/chunk_series.hpp"

#include "daemon/runtime/log.hpp"

namespace tailfin::daemon {

void ChunkSeries::AddContributor(std::shared_ptr<Contributor> contributor) {
  members_.push_back({std::move(contributor)});
}

void ChunkSeries::SetOutput(ChunkOutput& output) {
  if (chunk_) throw std::logic_error("the output was changed in the middle of a chunk");
  output_ = &output;
}

OpenChunk& ChunkSeries::chunk() {
  if (!chunk_) chunk_ = std::make_unique<OpenChunk>(*output_, process_);
  return *chunk_;
}

Resolver& ChunkSeries::resolver() {
  if (!resolver_) resolver_ = std::make_unique<Resolver>(definitions_, chunk());
  return *resolver_;
}

EventDecoder& ChunkSeries::decoder() {
  if (decoder_) return *decoder_;
  auto decoder = std::make_unique<EventDecoder>(definitions_, chunk(), resolver());
  for (const Member& member : members_) member.contributor->AddRecordReaders(*decoder);
  return *(decoder_ = std::move(decoder));
}

void ChunkSeries::ForEachContributor(const std::function<void(Contributor&)>& call) {
  for (Member& member : members_) {
    try {
      if (member.failures < kMostFailures) call(*member.contributor);
    } catch (const DiskRefusal&) {
      throw;
    } catch (const std::exception& error) {
      NoteFailure(member, error);
    }
  }
}

void ChunkSeries::NoteFailure(Member& member, const std::exception& error) {
  chunk().DropTornRows();
  const uint64_t passes_since = pass_ - std::exchange(member.last_failed_pass, pass_);
  if (passes_since == 0) return;
  if (passes_since > kPassesToForgive) member.failures = 0;
  const bool is_last = ++member.failures == kMostFailures;
  const std::string message =
      is_last ? "a feature of the daemon has been turned off" : "a feature of the daemon failed";
  LogWarning(message, {{"pid", int64_t{process_.pid}}, {"cause", error.what()}});
  const model::Nanos now = model::Now();
  chunk().AddLoss({{now, now}, message + ": " + error.what()});
}

void ChunkSeries::Gather(Phase phase) {
  ForEachContributor([&](Contributor& contributor) { contributor.Contribute(*this, phase); });
  if (chunk_) WriteBlock();
}

bool ChunkSeries::IsAnyContributorBusy() const {
  return std::ranges::any_of(members_, [](const Member& member) {
    return member.failures < kMostFailures && member.contributor->IsBusy();
  });
}

bool ChunkSeries::WriteBlock(uint64_t serial) {
  const model::Nanos now = model::Now();
  if (decoder_) decoder_->EndBatch(now);
  if (resolver_ && resolver_->TakeMissingCount() != 0) {
    chunk().AddLoss({{now, now}, "names were lost"});
  }
  return chunk().Write(serial);
}

bool ChunkSeries::Seal() {
  if (!chunk_) return false;
  WriteBlock();
  const bool has_blocks = chunk_->has_blocks();
  if (has_blocks) {
    Gather(Phase::kSeal);
    chunk_->Seal();
  }
  Abandon();
  return has_blocks;
}

void ChunkSeries::Abandon() {
  decoder_.reset();
  resolver_.reset();
  chunk_.reset();
  ++generation_;
}

}  // namespace tailfin::daemon
