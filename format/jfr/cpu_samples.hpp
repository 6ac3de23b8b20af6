// The CPU samples of a chunk that is being written. Other tools count each jdk.ExecutionSample as
// one period, the same for the whole file. So the samples wait until the end, when that is known.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/jfr/encoding.hpp"
#include "format/model/sample_period.hpp"

namespace tailfin::jfr {

class CpuSamples {
 public:
  struct Sample {
    model::Id stack;
    std::optional<model::Nanos> weight;  // Without one it is written once.
    bool needs_companion;                // Even if it is written once.
    // Two records without their sizes. The companion lacks its last field, the number of copies.
    std::string_view public_event;
    std::string_view companion;
  };

  void Add(const Sample& sample);
  // Whole records, and the start of one that lacks only the period's text.
  void SetSettings(std::string_view records, std::string_view period_start);

  size_t size() const { return records_.size(); }
  bool has_weights() const { return !weights_.empty(); }

  // `before` is the weight of the file's earlier samples, and is moved on.
  std::string Pack(model::Id stack_count, uint64_t& before) const;
  // Appends the records of what Pack gave.
  static void Unpack(std::string_view packed, model::Nanos period, Encoder& out);

 private:
  std::vector<std::pair<model::Id, model::Nanos>> weights_;  // With their stacks.
  Encoder records_;
  std::string settings_, period_start_;
};

}  // namespace tailfin::jfr
