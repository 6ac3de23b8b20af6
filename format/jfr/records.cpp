#include "format/jfr/records.hpp"

#include <algorithm>

namespace tailfin::jfr {
namespace {

constexpr size_t kSmallRead = 4 << 10;
constexpr size_t kLargeRead = 128 << 10;

std::optional<ChunkHeader> SoundHeader(std::string_view bytes) {
  const std::optional<ChunkHeader> header = ChunkHeader::Parse(bytes);
  const bool is_sound = header && (header->major == 1 || header->major == 2) &&
                        header->minor < 256 && header->ticks_per_second > 0;
  return is_sound ? header : std::nullopt;
}

// From version 14 on, a JVM ends each flush with a checkpoint that holds a copy of the header: a
// pool of one constant, with the key 1, which is an array of 68 bytes.
bool IsCopyOfHeader(const File& file, uint64_t offset) {
  constexpr std::string_view kLead = "\1\1\x44";
  return offset >= ChunkHeader::kSize && file.Read(offset - kLead.size(), kLead.size()) == kLead;
}

}  // namespace

std::optional<ChunkHeader> HeaderAt(const File& file, uint64_t offset) {
  return SoundHeader(file.Read(offset, ChunkHeader::kSize));
}

uint64_t FindChunk(const File& file, uint64_t from, uint64_t end) {
  for (; from < end; from += kSmallRead) {
    const size_t starts = std::min<uint64_t>(kSmallRead, end - from);
    const std::string bytes = file.Read(from, starts + ChunkHeader::kSize);
    for (size_t at = bytes.find(kMagic); at < starts; at = bytes.find(kMagic, at + 1)) {
      if (SoundHeader(std::string_view(bytes).substr(at)) && !IsCopyOfHeader(file, from + at))
        return from + at;
    }
  }
  return end;
}

void RecordReader::Refill(uint64_t offset, size_t size) {
  const bool goes_on = offset >= buffer_offset_ && offset <= buffer_offset_ + buffer_.size();
  const size_t ahead = std::min<uint64_t>(goes_on ? kLargeRead : kSmallRead, end_ - offset);
  buffer_ = file_.Read(offset, std::max(size, ahead));
  buffer_offset_ = offset;
}

}  // namespace tailfin::jfr
