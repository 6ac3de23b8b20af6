#include "format/tfin/scanner.hpp"

#include <fmt/core.h>

#include "common/base/error.hpp"

namespace tailfin::tfin {

std::optional<ChunkLayout> Scanner::Next() {
  ChunkLayout chunk;
  while (offset_ < size_) {
    const std::optional<Record> record = RecordAt(file_, offset_);
    if (!record || !IsWhole(*record)) {
      SkipDamage(record.has_value());
      chunk.has_gaps = true;
      continue;
    }
    CheckVersion(record->header);
    if (!chunk.records.empty() && (record->header.kind == RecordKind::kChunkHeader ||
                                   record->header.chunk != chunk.records[0].header.chunk)) {
      break;
    }
    chunk.records.push_back(*record);
    offset_ = record->end();
    if (record->header.kind == RecordKind::kIndex) break;
  }
  if (chunk.records.empty()) return std::nullopt;
  return chunk;
}

// A torn record may have another file joined on behind it, which its size would reach into.
bool Scanner::IsWhole(const Record& record) const {
  if (record.end() > size_) return false;
  const std::optional<Record> next = RecordAt(file_, record.end());
  if (next && next->header.chunk == record.header.chunk) return true;
  return FindRecord(file_, record.offset + 1, record.end()) == record.end();
}

void Scanner::SkipDamage(bool is_torn) {
  const uint64_t next = FindRecord(file_, offset_ + 1, size_);
  options_.on_damage({offset_, next - offset_,
                      is_torn ? "a record is cut short" : "these bytes are not a record"});
  offset_ = next;
}

void Scanner::CheckVersion(const RecordHeader& header) const {
  if (header.version <= kVersion) return;
  throw Error(fmt::format("{} has format version {}, and this Tailfin reads up to {}; upgrade it",
                          file_.path(), header.version, kVersion));
}

}  // namespace tailfin::tfin
