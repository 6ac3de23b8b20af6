// Finds out, as a recording passes through, whether --threads has selected anything.
#pragma once

#include <string>
#include <utility>

#include "format/model/sink.hpp"
#include "format/wire/pattern.hpp"

namespace tailfin::cli {

class ThreadMatch final : public model::Sink {
 public:
  ThreadMatch(std::string pattern, model::Sink& next)
      : pattern_(std::move(pattern)), next_(next), has_matched_(pattern_.empty()) {}

  void BeginChunk(const model::Chunk& chunk) override {
    for (model::Id id = 1; id <= chunk.constants.threads.count() && !has_matched_; ++id) {
      const model::Thread& thread = chunk.constants.threads[id];
      const auto matches = thread.java_id != 0 ? wire::MatchesPattern : wire::MatchesOsThread;
      has_matched_ = matches(pattern_, thread.name());
    }
    next_.BeginChunk(chunk);
  }
  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    next_.Write(chunk, batch);
  }
  void EndChunk(const model::Chunk& chunk) override { next_.EndChunk(chunk); }

  // True also if there is no pattern.
  bool has_matched() const { return has_matched_; }

 private:
  const std::string pattern_;
  model::Sink& next_;
  bool has_matched_;
};

}  // namespace tailfin::cli
