// Samples summed by stack and by thread.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "tools/analysis/samples.hpp"

namespace tailfin::analysis {

struct Tally {
  uint64_t samples = 0;
  double weight = 0;
  double squares = 0;  // Of the samples' weights: it tells how noisy the sum is.

  Tally& operator+=(const Tally& other) {
    samples += other.samples;
    weight += other.weight;
    squares += other.squares;
    return *this;
  }
};

struct Sums {
  Tally total;
  std::unordered_map<NodeId, Tally> by_stack;
  std::unordered_map<ThreadId, Tally> by_thread;
};

struct MethodSums {
  Tally self;   // Where it is on top of the stack.
  Tally total;  // Where it is in the stack, however often.
};

// By method. `stacks`, if given, says by node which stacks count.
std::vector<MethodSums> SumByMethod(const CallTree& tree, const Sums& sums,
                                    const std::vector<bool>* stacks = nullptr);

class Profile final : public SampleSink {
 public:
  explicit Profile(Dictionary& dictionary, bool hides_idle = false)
      : SampleSink(dictionary), hides_idle_(hides_idle) {}

  void Finish() override;

  // The best-ranked measure that has samples and goes by `name`; by any name if that is empty.
  std::optional<MeasureId> Find(std::string_view name) const;
  // The names of the measures that have samples, for messages.
  std::string ListMeasures() const;

  const Sums& sums(MeasureId measure) const;
  // Without `elapsed`, which only adds three of them up.
  const std::map<MeasureId, Sums>& all_sums() const { return sums_; }

 private:
  void Add(const Sample& sample) override;

  bool hides_idle_;
  bool has_wall_of_running_ = false;
  std::map<MeasureId, Sums> sums_;
  std::optional<MeasureId> elapsed_id_;
  mutable std::optional<Sums> elapsed_;  // Made when it is first asked for.
};

}  // namespace tailfin::analysis
