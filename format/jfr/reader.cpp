#include "format/jfr/reader.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "common/base/error.hpp"
#include "format/jfr/chunk_reader.hpp"

namespace tailfin::jfr {
namespace {

void CheckVersion(const File& file) {
  const std::optional<ChunkHeader> header = ChunkHeader::Parse(file.Read(0, ChunkHeader::kSize));
  if (!header || header->major == 1 || header->major == 2) return;
  throw Error(fmt::format(
      "{} has .jfr format {}.{}, and Tailfin reads 1.0 to 2.1; {}", file.path(), header->major,
      header->minor,
      header->major == 0 ? "open it in JDK Mission Control, or record with OpenJDK 8u262 or later"
                         : "upgrade Tailfin"));
}

// A chunk that is cut short or unfinished may have another file joined on behind it, so its size
// counts only if a chunk or the file's end lies there.
uint64_t EndOfChunk(const File& file, uint64_t size, uint64_t offset, const ChunkHeader& header) {
  const bool fits = header.is_finished && header.size <= size - offset;
  const uint64_t stated = fits ? offset + header.size : size;
  if (fits && (stated == size || HeaderAt(file, stated))) return stated;
  return FindChunk(file, offset + ChunkHeader::kSize, stated);
}

// 0 if it cannot be read.
uint64_t MetadataIdOf(const File& file, uint64_t offset, const ChunkHeader& header) {
  constexpr size_t kNumbersBefore = 4;  // The record's size, type, time and duration.
  if (header.metadata >= header.size) return 0;
  const std::string bytes =
      file.Read(offset + header.metadata, (kNumbersBefore + 1) * kMaxVarintSize);
  try {
    Cursor in(bytes);
    for (size_t skipped = 0; skipped < kNumbersBefore; ++skipped) in.Varint();
    return in.Varint();
  } catch (const Malformed&) {
    return 0;
  }
}

}  // namespace

// Tailfin numbers its chunks, since they overlap in time. Those of other recorders follow each
// other.
std::vector<uint64_t> FindSeams(const File& file, uint64_t size) {
  std::vector<uint64_t> seams;
  std::optional<uint64_t> last_id;
  model::Nanos latest = INT64_MIN;
  for (uint64_t offset = FindChunk(file, 0, size); offset < size;) {
    const std::optional<ChunkHeader> header = HeaderAt(file, offset);
    if (!header) break;
    const uint64_t end = EndOfChunk(file, size, offset, *header);
    const uint64_t id = header->size <= end - offset ? MetadataIdOf(file, offset, *header) : 0;
    if (last_id && (std::max(id, *last_id) >= kFirstMetadataId ? id != *last_id + 1
                                                               : header->start_nanos < latest)) {
      seams.push_back(offset);
      latest = INT64_MIN;
    }
    last_id = id;
    // A chunk that was never finished does not say how long it is.
    const uint64_t length = std::max<model::Nanos>(header->duration_nanos, 1);
    latest = std::max(latest, static_cast<model::Nanos>(header->start_nanos + length));
    offset = end;
  }
  return seams;
}

void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink) {
  if (FindChunk(file, 0, size) == size) CheckVersion(file);
  Heritage heritage;
  for (uint64_t offset = 0; offset < size; options.on_progress(offset)) {
    const std::optional<ChunkHeader> header = HeaderAt(file, offset);
    if (header && size - offset >= ChunkHeader::kSize) {
      const uint64_t end = EndOfChunk(file, size, offset, *header);
      options.on_chunk(offset);
      offset = ChunkReader(file, *header, offset, end, options).Read(heritage, sink);
    } else {
      const uint64_t next = FindChunk(file, offset + 1, size);
      options.on_damage({offset, next - offset, "these bytes are not a chunk"});
      offset = next;
    }
  }
}

}  // namespace tailfin::jfr
