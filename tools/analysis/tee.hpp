#pragma once

#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

// Feeds several sinks from one reading.
class Tee : public model::Sink {
 public:
  explicit Tee(std::vector<model::Sink*> sinks) : sinks_(std::move(sinks)) {}

  void BeginChunk(const model::Chunk& chunk) override {
    for (model::Sink* sink : sinks_) sink->BeginChunk(chunk);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    for (model::Sink* sink : sinks_) sink->Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override {
    for (model::Sink* sink : sinks_) sink->EndChunk(chunk);
  }
  void Finish() override {
    for (model::Sink* sink : sinks_) sink->Finish();
  }

 private:
  std::vector<model::Sink*> sinks_;
};

}  // namespace tailfin::analysis
