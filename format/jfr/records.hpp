// Finding chunks in a file, and records in a chunk.
#pragma once

#include <optional>
#include <string>

#include "common/base/file.hpp"
#include "format/jfr/encoding.hpp"

namespace tailfin::jfr {

inline constexpr size_t kMaxRecordSize = 256 << 20;

// Nothing unless a header of a version that we read, with a clock that runs, lies there.
std::optional<ChunkHeader> HeaderAt(const File& file, uint64_t offset);
// The offset of the first such header that starts in [from, end), or `end`.
uint64_t FindChunk(const File& file, uint64_t from, uint64_t end);

struct Record {
  uint64_t offset = 0;
  uint64_t size = 0;
  uint64_t type = 0;
  std::string_view body;  // Valid until the next record is read.
};

// Reads records that end at or before `end`, through a buffer.
class RecordReader {
 public:
  RecordReader(const File& file, uint64_t end) : file_(file), end_(end) {}

  // Nothing if no whole record lies there.
  std::optional<Record> At(uint64_t offset) {
    constexpr size_t kLongestHead = 2 * kMaxVarintSize;
    if (offset >= end_) return std::nullopt;
    std::string_view bytes = Load(offset, std::min<uint64_t>(kLongestHead, end_ - offset));
    try {
      Cursor head(bytes);
      const uint64_t size = head.Varint();
      const uint64_t type = head.Varint();
      const size_t head_size = bytes.size() - head.left();
      if (size < head_size || size > end_ - offset || size > kMaxRecordSize) return std::nullopt;
      bytes = Load(offset, size);
      if (bytes.size() < size) return std::nullopt;
      return Record{offset, size, type, bytes.substr(head_size)};
    } catch (const Malformed&) {
      return std::nullopt;
    }
  }

 private:
  std::string_view Load(uint64_t offset, size_t size) {
    if (offset < buffer_offset_ || offset + size > buffer_offset_ + buffer_.size())
      Refill(offset, size);
    return std::string_view(buffer_).substr(offset - buffer_offset_, size);
  }
  void Refill(uint64_t offset, size_t size);

  const File& file_;
  uint64_t end_;
  std::string buffer_;
  uint64_t buffer_offset_ = 0;
};

}  // namespace tailfin::jfr
