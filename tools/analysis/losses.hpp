// What a recording says that it could not keep.
#pragma once

#include <string>
#include <vector>

#include "format/model/sink.hpp"

namespace tailfin::analysis {

struct Loss {
  model::TimeRange range;
  uint32_t pid = 0;
  std::string cause;
  uint64_t events = 0;  // 0 for a gap of unknown size.
  uint64_t bytes = 0;
};

class Losses final : public model::Sink {
 public:
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  const std::vector<Loss>& all() const { return losses_; }
  // As `summary` counts them.
  uint64_t dropped() const { return dropped_; }
  uint64_t gaps() const;
  // "lost 12 events and has 1 gap of unknown size"; empty if nothing was lost.
  std::string Describe() const;

 private:
  std::vector<Loss> losses_;
  uint64_t dropped_ = 0;
};

}  // namespace tailfin::analysis
