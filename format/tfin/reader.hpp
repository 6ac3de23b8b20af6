#pragma once

#include <cstdint>
#include <optional>

#include "format/base/file.hpp"
#include "format/model/sink.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::tfin {

// Feeds `sink` every chunk in the first `size` bytes of `file`. Damage is reported and skipped;
// only an I/O error or a newer format version throws.
void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink);
// To follow a file that grows: as Read, without the events of the blocks before `first_offset`.
void ReadNew(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink,
             uint64_t first_offset);

// The totals of a file that holds one chunk, from its index alone; nothing if it is not sealed.
std::optional<ChunkTotals> ReadTotals(const File& file);

// Seals the one chunk of a file that its writer left open, after cutting off a torn tail.
// `file` is open for appending. One with no whole block ends up empty.
ChunkTotals Seal(File& file);

}  // namespace tailfin::tfin
