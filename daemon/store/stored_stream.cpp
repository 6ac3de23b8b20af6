#include "daemon/store/stored_stream.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/base/string_output.hpp"
#include "common/base/text.hpp"
#include "format/tfin/loss_chunk.hpp"
#include "format/tfin/writer.hpp"
#include "proto/control.pb.h"

namespace tailfin::daemon {

void StoredChunk::Absorb(model::Nanos start, const StoredChunk& chunk) {
  size += chunk.size;
  range.Extend(chunk.range);
  events += chunk.events;
  dropped += chunk.dropped;
  loss_records += chunk.loss_records;
  last_serial = std::max(last_serial, chunk.last_serial);
  ++merged_chunks;
  last_merged_start = std::max(last_merged_start, start);
}

void AddLoss(StoredLoss loss, std::vector<StoredLoss>& losses) {
  constexpr size_t kMostApart = 8, kMostCauses = 12, kLongestCause = 120;
  if (loss.range.empty()) return;
  if (loss.cause.size() > kLongestCause)
    loss.cause = ValidUtf8(loss.cause.substr(0, kLongestCause));
  const bool is_own = std::ranges::count(kLossCauses, loss.cause) != 0;
  auto known = std::ranges::find(losses.rbegin(), losses.rend(), loss.cause, &StoredLoss::cause);
  if (known == losses.rend() && !is_own && losses.size() >= kMostCauses) {
    loss.cause = kDiskTookNoMore;
    return AddLoss(std::move(loss), losses);
  }
  if (known == losses.rend() || (!is_own && losses.size() < kMostApart)) {
    return losses.push_back(std::move(loss));
  }
  known->range.Extend(loss.range);
  known->events += loss.events;
  known->bytes += loss.bytes;
}

uint64_t QueuedChunk::CountAsLost(std::string_view cause, std::vector<StoredLoss>& into) const {
  uint64_t events = facts.EventsAtStake();
  for (const StoredLoss& earlier : losses) {
    AddLoss(earlier, into);
    events -= earlier.events;
  }
  AddLoss({event_range, std::string(cause), events, facts.size}, into);
  return events;
}

std::string StoredStream::UnwrittenChunks() const {
  StringOutput output;
  for (const StoredLoss& loss : losses) {
    tfin::WriteLossChunk(identity.process, loss.View(), *tfin::MakeWriter(output));
  }
  for (const QueuedChunk& chunk : queued) output.bytes += *chunk.bytes;
  return std::move(output.bytes);
}

std::string StoredStream::ChunkPath(model::Nanos start) const {
  return fmt::format("{}/{}.tfin", folder, start);
}

uint64_t StoredStream::LastSerial() const {
  uint64_t serial = 0;
  for (const auto& [start, chunk] : chunks) serial = std::max(serial, chunk.last_serial);
  return serial;
}

model::Nanos StoredStream::LastEvent() const {
  model::Nanos last = std::max(identity.began, evicted_until);
  for (const auto& [start, chunk] : chunks) last = std::max(last, chunk.range.to);
  // An agent's events may be older than a loss of the daemon's own, and still be in its buffer.
  if (!identity.is_outside) return last;
  for (const StoredLoss& loss : losses) last = std::max(last, loss.range.to);
  return last;
}

model::Nanos StoredStream::LastKnownTime() const {
  model::Nanos last = LastEvent();
  for (const StoredLoss& loss : losses) last = std::max(last, loss.range.to);
  return last;
}

void StoredStream::Describe(control::Stream& message, bool with_chunks) const {
  identity.Save(message);
  message.set_is_sampled(is_sampled);
  message.set_ended(ended);
  message.set_settings(settings);
  message.set_ending(ending);
  message.set_bytes(chunk_bytes);
  message.set_evicted_events(evicted_events);
  message.set_evicted_until(evicted_until);
  // The counts are those of a dump, in which each loss is an event too.
  message.set_events(losses.size());
  for (const StoredLoss& loss : losses) message.set_dropped(message.dropped() + loss.events);
  for (const QueuedChunk& chunk : queued) {
    message.set_events(message.events() + chunk.facts.events);
    message.set_dropped(message.dropped() + chunk.facts.dropped);
  }
  for (const auto& [start, chunk] : chunks) {
    message.set_events(message.events() + chunk.events);
    message.set_dropped(message.dropped() + chunk.dropped);
    if (!with_chunks) continue;
    control::Chunk& entry = *message.add_chunks();
    entry.set_path(ChunkPath(start));
    entry.set_size(chunk.size);
    entry.set_first_event(chunk.range.from);
    entry.set_last_event(chunk.range.to);
  }
}

uid_t OwnerOf(const control::Stream& message) {
  return message.has_owner() ? message.owner() : geteuid();
}

}  // namespace tailfin::daemon
