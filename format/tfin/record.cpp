#include "format/tfin/record.hpp"

#include <xxhash.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "format/base/error.hpp"

namespace tailfin::tfin {
namespace {

uint32_t HashHeader(const RecordHeader& header) {
  return static_cast<uint32_t>(XXH3_64bits(&header, offsetof(RecordHeader, header_hash)));
}

std::optional<RecordHeader> ParseHeader(std::string_view bytes) {
  if (bytes.size() < sizeof(RecordHeader) || !bytes.starts_with(kMarker)) return std::nullopt;
  const auto header = Take<RecordHeader>(bytes);
  if (header.header_hash != HashHeader(header) || header.payload_size > kMaxPartSize) {
    return std::nullopt;
  }
  return header;
}

}  // namespace

std::string MakeRecord(RecordKind kind, uint64_t chunk, std::string_view payload) {
  if (payload.size() > kMaxPartSize) throw Error("a block exceeds the format's limit of 128 MiB");
  RecordHeader header{};  // NOLINT(bugprone-invalid-enum-default-initialization): set below.
  kMarker.copy(header.marker, sizeof header.marker);
  header.version = kVersion;
  header.kind = kind;
  header.chunk = chunk;
  header.payload_hash = XXH3_64bits(payload.data(), payload.size());
  header.payload_size = static_cast<uint32_t>(payload.size());
  header.header_hash = HashHeader(header);

  std::string record;
  record.reserve(sizeof header + payload.size());
  Append(record, header);
  record += payload;
  return record;
}

std::optional<Record> RecordAt(const File& file, uint64_t offset) {
  const auto header = ParseHeader(file.Read(offset, sizeof(RecordHeader)));
  if (!header) return std::nullopt;
  return Record{offset, *header};
}

uint64_t FindRecord(const File& file, uint64_t from, uint64_t end) {
  constexpr size_t kStride = 4096;
  for (; from < end; from += kStride) {
    const size_t starts = std::min<uint64_t>(kStride, end - from);
    const std::string bytes = file.Read(from, starts + sizeof(RecordHeader));
    for (size_t at = bytes.find(kMarker); at < starts; at = bytes.find(kMarker, at + 1)) {
      if (ParseHeader(std::string_view(bytes).substr(at))) return from + at;
    }
  }
  return end;
}

std::string ReadPayload(const File& file, const Record& record) {
  std::string payload = file.Read(record.offset + sizeof(RecordHeader), record.header.payload_size);
  if (XXH3_64bits(payload.data(), payload.size()) != record.header.payload_hash) {
    throw Malformed("the checksum does not match");
  }
  return payload;
}

}  // namespace tailfin::tfin
