#include "format/tfin/record.hpp"

#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstring>

#include "common/base/error.hpp"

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

// Nothing where the disk is damaged. File systems that have checksums give the last two codes.
std::optional<std::string> TryToRead(const File& file, uint64_t offset, size_t size) {
  try {
    return file.Read(offset, size);
  } catch (const SystemError& error) {
    if (error.code() != EIO && error.code() != EBADMSG && error.code() != EUCLEAN) throw;
    return std::nullopt;
  }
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

std::string ReadWhatIsSound(const File& file, uint64_t offset, size_t size) {
  if (auto whole = TryToRead(file, offset, size)) return std::move(*whole);
  constexpr size_t kPageSize = 4096;
  std::string bytes;
  for (const uint64_t end = offset + size; offset < end;) {
    const size_t part = std::min(kPageSize - offset % kPageSize, end - offset);
    bytes += TryToRead(file, offset, part).value_or(std::string(part, '\0'));
    offset += part;
  }
  return bytes;
}

std::optional<Record> RecordAt(const File& file, uint64_t offset) {
  const auto header = ParseHeader(ReadWhatIsSound(file, offset, sizeof(RecordHeader)));
  if (!header) return std::nullopt;
  return Record{offset, *header};
}

uint64_t FindRecord(const File& file, uint64_t from, uint64_t end) {
  constexpr size_t kStride = 4096;
  for (; from < end; from += kStride) {
    const size_t starts = std::min<uint64_t>(kStride, end - from);
    const std::string bytes = ReadWhatIsSound(file, from, starts + sizeof(RecordHeader));
    for (size_t at = bytes.find(kMarker); at < starts; at = bytes.find(kMarker, at + 1)) {
      if (ParseHeader(std::string_view(bytes).substr(at))) return from + at;
    }
  }
  return end;
}

std::string ReadPayload(const File& file, const Record& record) {
  auto payload = TryToRead(file, record.offset + sizeof(RecordHeader), record.header.payload_size);
  if (!payload) throw Malformed("the disk cannot read it");
  if (XXH3_64bits(payload->data(), payload->size()) != record.header.payload_hash) {
    throw Malformed("the checksum does not match");
  }
  return std::move(*payload);
}

}  // namespace tailfin::tfin
