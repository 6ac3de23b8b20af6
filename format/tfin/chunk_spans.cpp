// The functions that parse a chunk's messages are in reader.cpp.
#include "format/tfin/chunk_spans.hpp"

#include "format/tfin/scanner.hpp"

namespace tailfin::tfin {

std::vector<ChunkSpan> ListChunks(const File& file, uint64_t begin, uint64_t end) {
  const model::ReadOptions options;
  Scanner scanner(file, end, options, begin);
  std::vector<ChunkSpan> spans;
  while (const std::optional<ChunkLayout> layout = scanner.Next()) {
    const Record& first = layout->records.front();
    spans.push_back({first.header.chunk, first.offset, layout->records.back().end()});
  }
  return spans;
}

std::optional<Record> FindLastIndex(const File& file, uint64_t size) {
  if (size < sizeof(RecordHeader)) return std::nullopt;
  uint32_t index_size = 0;
  ReadWhatIsSound(file, size - sizeof index_size, sizeof index_size)
      .copy(reinterpret_cast<char*>(&index_size), sizeof index_size);
  const auto record = index_size <= size ? RecordAt(file, size - index_size) : std::nullopt;
  if (!record || record->header.kind != RecordKind::kIndex || record->end() != size) {
    return std::nullopt;
  }
  return record;
}

std::optional<uint64_t> IdOfOnlyChunk(const File& file) {
  const std::optional<Record> first = RecordAt(file, 0);
  const std::optional<Record> index = FindLastIndex(file, file.Size());
  if (!first || !index || first->header.chunk != index->header.chunk) return std::nullopt;
  return first->header.chunk;
}

}  // namespace tailfin::tfin
