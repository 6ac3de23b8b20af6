// The content of a stream's file `stream`: the message in proto/store.proto, and a checksum.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/store/stored_stream.hpp"

namespace tailfin::daemon::store {

// A file that is about to take the first loss, or else the first queued chunk.
struct NextFile {
  model::Nanos start = 0;
  uint64_t size = 0;                    // 0 if there is no such file.
  std::vector<StoredLoss> losses = {};  // What the record's losses become if the file is whole.
};

// What a record says besides the StoredStream.
struct RecordNotes {
  uint64_t revision = 0;
  // The events and drops in all chunks. A daemon that finds fewer knows that some were deleted.
  uint64_t events = 0;
  bool lists_chunks = false;
  uint64_t folder_room = 0;
  uint64_t note_room = 0;
  // The starts of chunks that count as evicted, and whose files may still be there.
  std::vector<model::Nanos> evicted_files = {};
  NextFile next_file = {};
  uint64_t loss_records = 0;  // Among `events`.
};

struct StreamRecord {
  StoredStream stream;  // Without its folder and its queue.
  RecordNotes notes = {};
};

// The losses in the stream's record. The queue of a stream that has ended is among them, as the
// loss that it will be if the daemon ends first. `without_next` leaves out what is written next.
std::vector<StoredLoss> LossesToRecord(const StoredStream& stream, bool without_next);
// The result has at least `least_size` bytes, so that it can take the place of a longer record with
// one write.
std::string EncodeRecord(const StoredStream& stream, const RecordNotes& notes,
                         size_t least_size = 0);
// Nothing if the bytes are damaged.
std::optional<StreamRecord> DecodeRecord(std::string_view bytes);

}  // namespace tailfin::daemon::store
