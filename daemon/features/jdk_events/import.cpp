#include "daemon/features/jdk_events/import.hpp"

#include <algorithm>

#include "format/wire/jdk_events.hpp"

namespace tailfin::daemon {

Import::Import(Repository& repository, const model::Process& process, symbols::TargetFiles files,
               Start start)
    : start_(start), source_(std::move(files)), chunks_(repository, process) {}

void Import::CatchUp(const JdkEventSelection& selection, model::Nanos until) {
  selection_ = &selection;
  until_ = until;
  chunks_.SealIfDue();
  if (!is_chunk_finished_) ReadChunk();
  while (is_chunk_finished_) {
    std::optional<File> next = source_.NextChunk(start_.since);
    if (!next) return;
    reader_.Open(std::move(*next));
    is_chunk_finished_ = false;
    ReadChunk();
  }
}

void Import::ReadChunk() {
  const std::optional<jfr::ChunkHeader> header = jfr::ReadLiveHeader(*reader_.file());
  if (!header) return;
  const jfr::Clock clock = ClockOfNow(*header);
  // HotSpot begins a chunk at the very moment at which it ends the one before.
  const model::TimeRange skipped{read_until_, header->start_nanos};
  if (read_until_ != 0 && skipped.to > read_until_ + model::kMillisecond && skipped.to < until_) {
    losses_.push_back({skipped, "the JVM deleted JFR events before they were read"});
  }
  const model::Nanos now = model::Now();
  const model::Nanos from = std::clamp(header->start_nanos, model::Nanos{0}, now);
  read_until_ = from + std::clamp(header->duration_nanos, model::Nanos{0}, now - from);
  is_chunk_finished_ = header->is_finished;
  if (const uint64_t malformed = reader_.Read(*header, clock)) {
    losses_.push_back({{from, read_until_}, "malformed JFR records", malformed});
  }
}

// A chunk may last for hours, and the JVM knows the rate of its ticks only roughly. They differ
// from ours by a constant, so we tie them to the present instead of to the chunk's start.
jfr::Clock Import::ClockOfNow(jfr::ChunkHeader header) {
  const bool counts_nanos = header.ticks_per_second == model::kSecond;
  const wire::ClockReading now = wire::ReadBoth(
      counts_nanos ? wire::ClockKind::kMonotonic : wire::ClockKind::kCycleCounter, CLOCK_REALTIME);
  if (!tick_offset_) {
    const double passed =
        (static_cast<double>(now.time) - static_cast<double>(header.start_nanos)) *
        static_cast<double>(header.ticks_per_second) / model::kSecond;
    tick_offset_ = static_cast<uint64_t>(header.start_ticks) +
                   static_cast<int64_t>(std::clamp(passed, -0x1p62, 0x1p62)) - now.ticks;
  }
  header.start_nanos = now.time;
  header.start_ticks = static_cast<int64_t>(now.ticks + *tick_offset_);
  return jfr::Clock(header);
}

bool Import::Wants(const model::EventType& type, model::TimeRange span) {
  if (span.to < start_.since || span.to >= until_ ||
      !selection_->Has(type.name, span.to - span.from))
    return false;
  return span.from >= start_.gc_since || std::ranges::count(wire::kGcEvents, type.name) == 0;
}

void Import::Take(const model::Constants& constants, model::Batch& batch) {
  first_weights_.Correct(constants, batch);
  selection_->RemoveUnwanted(constants, batch);
  if (batch.rows() == 0) return;
  WithholdArguments(constants, batch);
  if (!chunks_.Write(constants, batch)) {
    losses_.push_back({batch.Range(), "the disk took no JFR events", batch.rows()});
  }
}

void Import::Finish(bool marks_gap) {
  chunks_.Seal();
  if (marks_gap && !is_chunk_finished_) {
    const model::Nanos now = model::Now();
    losses_.push_back({{std::min(std::max(read_until_, start_.since), now), now},
                       "the JVM had not flushed its last JFR events"});
  }
}

}  // namespace tailfin::daemon
