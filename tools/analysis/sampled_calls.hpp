// The calls between Java methods that the CPU samples show, by source line.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <unordered_map>

#include "format/model/sink.hpp"
#include "tools/analysis/code_counts.hpp"

namespace tailfin::analysis {

class SampledCalls final : public model::Sink {
 public:
  // Listing the calls is costly. With this, only chunks from the first with counts are listed.
  explicit SampledCalls(const CodeCounts* only_beside = nullptr) : only_beside_(only_beside) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override;
  void EndChunk(const model::Chunk& chunk) override;

  // By caller, line and callee: the samples that were taken during such a call.
  std::map<std::tuple<std::string, int32_t, std::string>, uint64_t> samples;

 private:
  const CodeCounts* only_beside_;
  std::unordered_map<model::Id, uint64_t> by_stack_;  // Of the open chunk.
};

}  // namespace tailfin::analysis
