#include "format/jfr/reader.hpp"

#include <fmt/core.h>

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

}  // namespace

void Read(const File& file, uint64_t size, const model::ReadOptions& options, model::Sink& sink) {
  if (FindChunk(file, 0, size) == size) CheckVersion(file);
  Heritage heritage;
  for (uint64_t offset = 0; offset < size; options.on_progress(offset)) {
    const std::optional<ChunkHeader> header = HeaderAt(file, offset);
    if (header && size - offset >= ChunkHeader::kSize) {
      const uint64_t end = EndOfChunk(file, size, offset, *header);
      offset = ChunkReader(file, *header, offset, end, options).Read(heritage, sink);
    } else {
      const uint64_t next = FindChunk(file, offset + 1, size);
      options.on_damage({offset, next - offset, "these bytes are not a chunk"});
      offset = next;
    }
  }
}

}  // namespace tailfin::jfr
