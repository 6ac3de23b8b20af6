// The framing of a .tfin file, shared by reader and writer. docs/file-format.md is the
// specification.
//
//   file   := chunk*
//   chunk  := record(kChunkHeader) record(kBlock)* record(kIndex)?
//   record := RecordHeader payload
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/base/file.hpp"

namespace tailfin::tfin {

static_assert(std::endian::native == std::endian::little,
              "numbers are stored as they lie in memory");

inline constexpr std::string_view kMarker = "\x89TFN";
inline constexpr uint16_t kVersion = 2;
// Applies to a record's payload, and to each part of a block once decompressed.
inline constexpr size_t kMaxPartSize = 128 << 20;

enum class RecordKind : uint16_t { kChunkHeader = 1, kBlock = 2, kIndex = 3 };

struct RecordHeader {
  char marker[4];
  uint16_t version;
  RecordKind kind;
  uint64_t chunk;  // The same in all records of a chunk, so a lost header cannot join two chunks.
  uint64_t payload_hash;
  uint32_t payload_size;
  uint32_t header_hash;
};
static_assert(sizeof(RecordHeader) == 32);

// A record whose header is sound, and where it lies in its file.
struct Record {
  uint64_t offset;
  RecordHeader header;

  uint64_t size() const { return sizeof header + header.payload_size; }
  uint64_t end() const { return offset + size(); }
};

// Bytes that break the specification. It never leaves the reader, which reports it as Damage.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string MakeRecord(RecordKind kind, uint64_t chunk, std::string_view payload);

// As File::Read, with zeros for the pages that the disk cannot read.
std::string ReadWhatIsSound(const File& file, uint64_t offset, size_t size);

std::optional<Record> RecordAt(const File& file, uint64_t offset);
// The offset of the first sound header that starts in [from, end), or `end`.
uint64_t FindRecord(const File& file, uint64_t from, uint64_t end);
// Throws Malformed if the checksum differs or the disk cannot read it.
std::string ReadPayload(const File& file, const Record& record);

template <class Number>
void Append(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

// Takes `size` bytes off the front.
inline std::string_view Take(std::string_view& bytes, size_t size) {
  if (size > bytes.size()) throw Malformed("a part is shorter than it claims");
  const std::string_view front = bytes.substr(0, size);
  bytes.remove_prefix(size);
  return front;
}

template <class Number>
Number Take(std::string_view& bytes) {
  Number number;
  memcpy(&number, Take(bytes, sizeof number).data(), sizeof number);
  return number;
}

}  // namespace tailfin::tfin
