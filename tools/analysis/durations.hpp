// How long events took, by event type or traced method.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "format/model/sink.hpp"
#include "tools/analysis/call_tree.hpp"

namespace tailfin::analysis {

// Exact up to kMaxExactValues different values; beyond that, within 0.05% and of bounded size.
class Distribution {
 public:
  static constexpr size_t kMaxExactValues = 50'000;

  void Add(model::Nanos value);

  uint64_t count() const { return count_; }
  double total() const { return total_; }
  double mean() const { return total_ / static_cast<double>(count_); }
  double variance() const;
  model::Nanos max() const { return max_; }

  // The smallest value that `fraction` of all do not exceed. There must be a value.
  model::Nanos Quantile(double fraction) const;

 private:
  std::unordered_map<model::Nanos, uint64_t> counts_;
  bool is_rounded_ = false;
  uint64_t count_ = 0;
  double total_ = 0;
  double squares_ = 0;
  model::Nanos max_ = 0;
};

class Durations final : public model::Sink {
 public:
  struct Subject {
    std::string type;
    std::string method = {};  // Of a traced call.
    std::string library = {};

    const std::string& name() const { return method.empty() ? type : method; }
    auto operator<=>(const Subject&) const = default;
  };

  void BeginChunk(const model::Chunk& chunk) override;
  void Write(const model::Chunk& chunk, const model::Batch& batch) override;

  const std::map<Subject, Distribution>& subjects() const { return subjects_; }

 private:
  std::map<Subject, Distribution> subjects_;
  std::vector<Distribution*> by_method_;  // By the chunk's ids.
};

}  // namespace tailfin::analysis
