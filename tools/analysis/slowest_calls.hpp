// The longest traced calls of a recording, in bounded memory.
#pragma once

#include <string>
#include <vector>

#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/samples.hpp"

namespace tailfin::analysis {

class SlowestCalls final : public model::Sink {
 public:
  struct Call {
    model::Nanos start = 0;
    model::Nanos duration = 0;
    ThreadId thread = 0;
    MethodId method = 0;
    std::string outcome = {};  // "unfinished", "threw CLASS", or empty if it returned.
    std::string trace_id = {};
    std::string arguments = {};  // JSON.
  };

  SlowestCalls(Dictionary& dictionary, size_t most, NamePattern pattern = NamePattern())
      : dictionary_(dictionary), most_(most), pattern_(std::move(pattern)) {}

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  // In no particular order.
  const std::vector<Call>& calls() const { return calls_; }
  // With those that were too short to be kept.
  uint64_t count() const { return count_; }

 private:
  // Nothing if the pattern leaves it out.
  std::optional<MethodId> Resolve(const model::Constants& constants, model::Id method);
  void Keep(Call call);

  Dictionary& dictionary_;
  const size_t most_;
  const NamePattern pattern_;
  std::vector<Call> calls_;  // A heap, with the shortest in front.
  uint64_t count_ = 0;
  uint32_t process_ = 0;
  std::vector<std::optional<std::optional<MethodId>>> methods_;  // By the chunk's ids.
};

}  // namespace tailfin::analysis
