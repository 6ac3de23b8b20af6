// Where the chunks of a file lie. The daemon merges small chunks by putting their bytes, unchanged,
// behind those of an earlier file, so a chunk is known by its id and not by its file.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "format/tfin/reader.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::tfin {

// The id that ChunkEncoder gives to every record of the chunk that it begins at `start`.
uint64_t ChunkId(const model::Process& process, model::Nanos start);

struct ChunkSpan {
  uint64_t id = 0;
  uint64_t begin = 0;  // Of its first sound record.
  uint64_t end = 0;    // Of its last.
};

// Reads only the headers of records, and passes over damage.
std::vector<ChunkSpan> ListChunks(const File& file, uint64_t begin, uint64_t end);

// The index record that ends at `size`, if there is one.
std::optional<Record> FindLastIndex(const File& file, uint64_t size);
// The id of the file's chunk, if it has just one and that is sealed.
std::optional<uint64_t> IdOfOnlyChunk(const File& file);

struct ChunkSummary {
  model::Nanos start = 0;
  ChunkTotals totals = {};
};

ChunkSummary Summarize(const File& file, const ChunkSpan& span);

// The start in the header with which these bytes begin. Their checksum is not looked at.
std::optional<model::Nanos> StartOfChunk(std::string_view bytes);

// As ReadNew, for the chunks from `begin` to `end`. All offsets count from the file's beginning.
void ReadBetween(const File& file, uint64_t begin, uint64_t end, const model::ReadOptions& options,
                 model::Sink& sink, uint64_t first_offset = 0, const OnCost& on_cost = {});

}  // namespace tailfin::tfin
