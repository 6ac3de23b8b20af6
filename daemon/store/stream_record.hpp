// The content of a stream's file `stream`: the message in proto/store.proto, and a checksum.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "daemon/store/stored_stream.hpp"

namespace tailfin::daemon::store {

// What a record says besides the StoredStream.
struct RecordNotes {
  uint64_t revision = 0;
  // The events and drops in all chunks. A daemon that finds fewer knows that some were deleted.
  uint64_t events = 0;
  bool lists_chunks = false;
  uint64_t folder_room = 0;
  uint64_t note_room = 0;
};

struct StreamRecord {
  StoredStream stream;  // Without its folder and its queue.
  RecordNotes notes = {};
};

// The result has at least `least_size` bytes, so that it can take the place of a longer record with
// one write. The queue of a stream that has ended is recorded as the loss that it will be if the
// daemon ends first.
std::string EncodeRecord(const StoredStream& stream, const RecordNotes& notes,
                         size_t least_size = 0);
// Nothing if the bytes are damaged.
std::optional<StreamRecord> DecodeRecord(std::string_view bytes);

}  // namespace tailfin::daemon::store
