// Reads .tfin files, whole or damaged, and seals those that a writer left open.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/base/file.hpp"
#include "format/model/sink.hpp"
#include "format/tfin/chunk_encoder.hpp"

namespace tailfin::tfin {

// Told, before the end of a damaged chunk that has its index, the chunk's time and how many events
// the damage has cost: 0 if a window hides that.
using OnCost = std::function<void(model::TimeRange range, uint64_t events)>;

// Feeds `sink` every chunk in the first `size` bytes of `file`. Damage, also what the disk cannot
// read, is reported and skipped. A newer format version throws.
void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink);
void ReadWithCost(const File& file, uint64_t size, const model::ReadOptions& options,
                  model::Sink& sink, const OnCost& on_cost);
// To follow a file that grows: as Read, without the events of the blocks before `first_offset`.
void ReadNew(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink,
             uint64_t first_offset, const OnCost& on_cost = {});

// The offsets at which files may have been joined: those of the chunks that are not known to have
// been written behind the chunk before.
std::vector<uint64_t> FindSeams(const File& file, uint64_t size);

// The totals of a file that holds one chunk, from its index alone; nothing if it is not sealed.
std::optional<ChunkTotals> ReadTotals(const File& file);

struct Sealed {
  ChunkTotals totals;
  uint64_t torn_bytes = 0;  // What was cut off, unless it was only the index.
};

// Seals the one chunk of a file that its writer left open, after cutting off a torn tail.
// `file` is open for appending. One with no whole block ends up empty, and one on a disk that has
// no room stays valid without an index.
Sealed Seal(File& file);

}  // namespace tailfin::tfin
