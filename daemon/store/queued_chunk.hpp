// What the store keeps of a sealed chunk.
#pragma once

#include "daemon/store/stored_stream.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::daemon::store {

StoredChunk SealedChunk(uint64_t size, const tfin::ChunkTotals& totals);
// It reads the losses that the chunk tells of.
QueuedChunk MakeQueuedChunk(std::string bytes, const tfin::ChunkTotals& totals);

}  // namespace tailfin::daemon::store
