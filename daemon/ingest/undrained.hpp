// For a dump while the disk refuses: the events that wait in shared memory, read and left there.
#pragma once

#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

// Adds them to `series`, with the losses that are not on disk either, dated from `since`.
void CopyUndrained(const SharedMemory& memory, model::Nanos since, const Limits& limits,
                   ChunkSeries& series);

}  // namespace tailfin::daemon
