#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "format/model/sink.hpp"
#include "format/tfin/checkpoint.hpp"
#include "format/tfin/columns.hpp"

namespace tailfin::tfin {

// What a chunk's index says about it.
struct ChunkTotals {
  model::TimeRange range = model::TimeRange::Empty();
  std::vector<uint64_t> events_by_type;  // The count for type id 1 comes first.
  uint64_t dropped = 0;
  uint64_t last_serial = 0;
  uint64_t loss_records = 0;  // How many of the events are of the type jdk.DataLoss.

  uint64_t events() const;
  void Count(model::Id type, uint64_t rows);
};

// Turns one chunk into records, for the caller to append to a file in the order they are made.
class ChunkEncoder {
 public:
  // `position` is that of ChunkHeader in recording.proto.
  ChunkEncoder(model::Process process, model::Nanos start, uint64_t position = 0);

  // A block with the batch and all that `constants` has gained. The first has the header before it.
  std::string Block(const model::Constants& constants, const model::Batch& batch,
                    uint64_t serial = 0);

  // The record that seals the chunk.
  std::string Index(const model::Constants& constants) const;

  // True well before the format's limits on constants: time for the next chunk.
  bool IsCrowded(const model::Constants& constants) const;

  const ChunkTotals& totals() const { return totals_; }
  uint64_t size() const { return size_; }

 private:
  model::Process process_;
  model::Nanos start_;
  uint64_t position_;
  CheckpointWriter checkpoints_;
  ColumnHabits habits_;
  ChunkTotals totals_;
  uint64_t size_ = 0;
};

std::string MakeIndex(const model::Process& process, model::Nanos start,
                      const model::Table<model::EventType>& types, const ChunkTotals& totals);

}  // namespace tailfin::tfin
