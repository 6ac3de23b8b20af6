// Reads the records that wait in shared memory, and leaves them there.
#pragma once

#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

void AddUndrainedDefinitions(const SharedMemory& memory, Definitions& definitions);

// For a dump while the disk refuses. Adds the events to `series`, with the losses that are not on
// disk either, which are dated from `since`.
void CopyUndrained(const SharedMemory& memory, model::Nanos since, const Limits& limits,
                   ChunkSeries& series);

}  // namespace tailfin::daemon
