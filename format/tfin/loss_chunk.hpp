#pragma once

#include "format/model/loss.hpp"
#include "format/model/sink.hpp"

namespace tailfin::tfin {

// Gives `sink` a chunk that holds this loss and nothing else.
inline void WriteLossChunk(const model::Process& process, const model::Loss& loss,
                           model::Sink& sink) {
  model::Chunk chunk{process, loss.range, {}};
  model::Batch batch;
  batch.tables.emplace_back(chunk.constants.types.Add(model::LossType()),
                            model::LossType().fields.size());
  model::AddLoss(loss, batch.tables[0], batch.strings);
  sink.BeginChunk(chunk);
  sink.Write(chunk, batch);
  sink.EndChunk(chunk);
}

}  // namespace tailfin::tfin
