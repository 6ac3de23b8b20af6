// Reads the sampled objects that are still alive out of shared memory; see wire/live_objects.hpp.
#pragma once

#include <vector>

#include "daemon/ingest/chunk_series.hpp"

namespace tailfin::daemon {

// What they name, which must stay defined however many epochs they last.
void AddArtifactsOfLiveObjects(const SharedMemory& memory, std::vector<ArtifactKey>& named);

bool HasWatchedObjects(const SharedMemory& memory);

// Adds a `jdk.OldObjectSample` for each that is older than `until`, with that time.
void WriteLiveObjects(const SharedMemory& memory, TickConverter& clock, model::Nanos until,
                      ChunkSeries& series);

}  // namespace tailfin::daemon
