// Splits a file into chunks, and finds its way back after bytes that are no record.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "format/model/sink.hpp"
#include "format/tfin/record.hpp"

namespace tailfin::tfin {

// The records of one chunk, by their headers alone.
struct ChunkLayout {
  std::vector<Record> records;
  bool has_gaps = false;
};

class Scanner {
 public:
  // Looks at the bytes from `begin` up to `size`, and tells `options.on_damage` of those that it
  // skips.
  Scanner(const File& file, uint64_t size, const model::ReadOptions& options, uint64_t begin = 0)
      : file_(file), size_(size), options_(options), offset_(begin) {}

  // Has at least one record. A newer format version throws.
  std::optional<ChunkLayout> Next();

 private:
  bool IsWhole(const Record& record) const;
  void SkipDamage(bool is_torn);
  void CheckVersion(const RecordHeader& header) const;

  const File& file_;
  uint64_t size_;
  const model::ReadOptions& options_;
  uint64_t offset_;
};

}  // namespace tailfin::tfin
