#include "daemon/store/stream_record.hpp"

#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "format/tfin/record.hpp"
#include "proto/store.pb.h"

namespace tailfin::daemon::store {
namespace {

using namespace std::string_view_literals;

// The checksum is the message's last field: number 2047, fixed64.
constexpr std::string_view kChecksumTag = "\xf9\x7f";
constexpr size_t kChecksumSize = kChecksumTag.size() + sizeof(uint64_t);
// The field `padding` with the value 0, in two bytes and in three.
constexpr std::string_view kShortPadding = "\x40\x00"sv;
constexpr std::string_view kLongPadding = "\x40\x80\x00"sv;

std::string ChecksumOf(std::string_view bytes) {
  std::string field(kChecksumTag);
  tfin::Append(field, uint64_t{XXH3_64bits(bytes.data(), bytes.size())});
  return field;
}

// Both wrap, since an empty range has the most extreme times.
model::Nanos Since(model::Nanos start, model::Nanos time) {
  return static_cast<model::Nanos>(static_cast<uint64_t>(time) - static_cast<uint64_t>(start));
}
model::Nanos After(model::Nanos start, model::Nanos offset) {
  return static_cast<model::Nanos>(static_cast<uint64_t>(start) + static_cast<uint64_t>(offset));
}

void EncodeChunk(model::Nanos start, const StoredChunk& chunk, stored::ChunkFile& message) {
  message.set_start(start);
  message.set_size(chunk.size);
  message.set_first_event(Since(start, chunk.range.from));
  message.set_last_event(Since(start, chunk.range.to));
  message.set_events(chunk.events);
  message.set_dropped(chunk.dropped);
  message.set_loss_records(chunk.loss_records);
  message.set_last_serial(chunk.last_serial);
  message.set_is_open(!chunk.is_sealed);
  message.set_is_unmergeable(chunk.is_unmergeable);
  message.set_merged_chunks(chunk.merged_chunks);
  if (chunk.merged_chunks != 0) message.set_last_start(Since(start, chunk.last_merged_start));
}

StoredChunk DecodeChunk(const stored::ChunkFile& message) {
  const model::Nanos start = message.start();
  return {
      .size = message.size(),
      .range = {After(start, message.first_event()), After(start, message.last_event())},
      .events = message.events(),
      .dropped = message.dropped(),
      .last_serial = message.last_serial(),
      .is_sealed = !message.is_open(),
      .is_unmergeable = message.is_unmergeable(),
      .merged_chunks = message.merged_chunks(),
      .last_merged_start = message.merged_chunks() != 0 ? After(start, message.last_start()) : 0,
      .loss_records = message.loss_records()};
}

void EncodeLoss(const StoredLoss& loss, stored::Loss& message) {
  message.set_from(loss.range.from);
  message.set_to(loss.range.to);
  const size_t cause = std::ranges::find(kLossCauses, loss.cause) - kLossCauses.begin();
  message.set_cause(cause);
  if (cause == kLossCauses.size()) message.set_other_cause(loss.cause);
  message.set_events(loss.events);
  message.set_bytes(loss.bytes);
}

StoredLoss DecodeLoss(const stored::Loss& loss) {
  const std::string_view cause = loss.cause() < kLossCauses.size()
                                     ? kLossCauses[loss.cause()]
                                     : std::string_view(loss.other_cause());
  return {{loss.from(), loss.to()}, std::string(cause), loss.events(), loss.bytes()};
}

}  // namespace

std::vector<StoredLoss> LossesToRecord(const StoredStream& stream, bool without_next) {
  std::vector<StoredLoss> losses = stream.losses;
  if (!losses.empty() && std::exchange(without_next, false)) losses.erase(losses.begin());
  if (stream.ended == 0) return losses;
  for (const QueuedChunk& chunk : stream.queued) {
    if (!std::exchange(without_next, false)) chunk.CountAsLost(kDiskTookNoMoreUntilEnd, losses);
  }
  return losses;
}

std::string EncodeRecord(const StoredStream& stream, const RecordNotes& notes, size_t least_size) {
  const StreamIdentity& identity = stream.identity;
  stored::Stream message;
  identity.Save(message);
  message.set_is_sampled(stream.is_sampled);
  message.set_ended(stream.ended);
  message.set_settings(stream.settings);
  message.set_ending(stream.ending);
  message.set_evicted_events(stream.evicted_events);
  message.set_evicted_until(stream.evicted_until);
  message.set_revision(notes.revision);
  message.set_events(notes.events);
  message.set_loss_records(notes.loss_records);
  message.set_lists_files(notes.lists_chunks);
  message.set_folder_room(notes.folder_room);
  message.set_note_room(notes.note_room);
  if (notes.lists_chunks) {
    for (const auto& [start, chunk] : stream.chunks)
      EncodeChunk(start, chunk, *message.add_files());
  }
  for (const StoredLoss& loss : LossesToRecord(stream, false)) {
    EncodeLoss(loss, *message.add_losses());
  }
  for (const model::Nanos start : notes.evicted_files) message.add_evicted_files(start);
  if (notes.next_file.size != 0) {
    stored::NextFile& file = *message.mutable_next_file();
    file.set_start(notes.next_file.start);
    file.set_size(notes.next_file.size);
    for (const StoredLoss& loss : notes.next_file.losses) EncodeLoss(loss, *file.add_losses());
  }

  std::string bytes = message.SerializeAsString();
  while (bytes.size() + kChecksumSize < least_size) {
    const size_t missing = least_size - kChecksumSize - bytes.size();
    bytes += missing == kLongPadding.size() ? kLongPadding : kShortPadding;
  }
  return bytes + ChecksumOf(bytes);
}

std::optional<StreamRecord> DecodeRecord(std::string_view bytes) {
  if (bytes.size() < kChecksumSize) return std::nullopt;
  const std::string_view content = bytes.substr(0, bytes.size() - kChecksumSize);
  stored::Stream message;
  if (!bytes.ends_with(ChecksumOf(content)) ||
      !message.ParseFromArray(content.data(), static_cast<int>(content.size()))) {
    return std::nullopt;
  }
  StreamRecord record{{.identity = {{message.pid(), message.name(), message.host(), message.id(),
                                     message.container(), "", message.program(), message.parent(),
                                     settings::LoadLabels(message.labels())},
                                    message.boot(),
                                    message.process_start(),
                                    message.began(),
                                    message.is_outside(),
                                    message.has_owner() ? message.owner() : geteuid(),
                                    {message.cgroups().begin(), message.cgroups().end()},
                                    {message.rules().begin(), message.rules().end()},
                                    message.is_by_rule()},
                       .folder = {},
                       .settings = message.settings(),
                       .ended = message.ended(),
                       .evicted_events = message.evicted_events(),
                       .evicted_until = message.evicted_until(),
                       .is_sampled = message.is_sampled(),
                       .ending = message.ending()},
                      {message.revision(), message.events() + message.dropped(),
                       message.lists_files(), message.folder_room(), message.note_room()}};
  for (const stored::ChunkFile& file : message.files()) {
    record.stream.chunks[file.start()] = DecodeChunk(file);
    record.stream.chunk_bytes += file.size();
  }
  for (const stored::Loss& loss : message.losses()) record.stream.AddLoss(DecodeLoss(loss));
  record.notes.loss_records = message.loss_records();
  record.notes.evicted_files.assign(message.evicted_files().begin(), message.evicted_files().end());
  if (message.has_next_file()) {
    NextFile file{message.next_file().start(), message.next_file().size()};
    for (const stored::Loss& loss : message.next_file().losses()) {
      file.losses.push_back(DecodeLoss(loss));
    }
    record.notes.next_file = std::move(file);
  }
  return record;
}

}  // namespace tailfin::daemon::store
