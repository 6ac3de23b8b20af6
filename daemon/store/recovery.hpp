// Reads a stream's folder as an earlier daemon left it, at whatever moment that ended.
#pragma once

#include <optional>

#include "daemon/store/files.hpp"
#include "daemon/store/stream_record.hpp"

namespace tailfin::daemon::store {

struct Recovered {
  StreamRecord record;
  uint64_t record_size = 0;  // Of the file `stream`.
  uint64_t journal_room = 0;
  bool is_saved = false;                        // That file says all of this.
  std::vector<model::Nanos> newly_sealed = {};  // The starts of files that need a sync.
};

// Seals open chunks, settles an interrupted merge, eviction or write of the backlog, and notes as a
// loss what is missing. `spare` is the stream's record in the reserve, if it has one there. `owner`
// gets a stream whose own file is damaged. Gives nothing, and removes the folder, if that has
// neither a record nor a chunk.
std::optional<Recovered> RecoverStream(const Site& site, uint32_t pid, uint64_t id, uid_t owner,
                                       std::optional<StreamRecord> spare = {});

// Whether a file in a stream's folder is one that a feature keeps there.
bool IsNote(const std::string& name);

}  // namespace tailfin::daemon::store
