// Turns what a reader could not read into loss events, so that every output made from a damaged
// file shows it.
#pragma once

#include <optional>
#include <vector>

#include "format/model/loss.hpp"
#include "format/tfin/reader.hpp"

namespace tailfin {

// Passes everything on, and notes which chunk each piece of damage lies in or before.
class DamageMarker final : public model::Sink {
 public:
  // `process` and `range` stand for a file of which no chunk can be read, if they are known.
  explicit DamageMarker(model::Sink& next, model::Process process = {},
                        model::TimeRange range = model::TimeRange::Empty())
      : next_(next), process_(std::move(process)), range_(range) {}

  void Note(const model::Damage& damage);
  // For the reader, which may know how many events that was.
  tfin::OnCost OnCost();
  // After the file. Gives `next` a chunk with one loss for each damaged chunk.
  void WriteLosses();

  bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override;
  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;

 private:
  void Enter(const model::Chunk& chunk);
  void Settle();

  model::Sink& next_;
  model::Process process_;  // These two are of the latest chunk.
  model::TimeRange range_;
  std::optional<model::Loss> pending_;
  std::vector<std::pair<model::Process, model::Loss>> losses_;
};

}  // namespace tailfin
