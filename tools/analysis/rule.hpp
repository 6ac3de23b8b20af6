// The rules of --fail-if, such as `cpu(Parser.*) > +10%`. docs/ci.md describes them.
#pragma once

#include <string>

#include "format/model/constants.hpp"

namespace tailfin::analysis {

// In a rule on durations, it stands for the times for which the collector held threads.
inline constexpr const char* kHoldsPattern = "gc";

struct Rule {
  enum class Metric {
    kWeight,    // Of the samples of `measure` whose stacks match.
    kShare,     // The same, as a part of all such samples.
    kQuantile,  // Of durations; `max` is the quantile 1.
    kMean,
    kCount,
    kCalls,  // These two are of the counters of --profile.
    kLoops,
    kDropped,
    kProblems,  // That `explain` finds.
    kHeap,      // In use after the last collection.
  };
  enum class Comparison { kAbove, kAtLeast, kBelow, kAtMost, kEqual, kUnequal };
  enum class Limit {
    kValue,   // 50ms
    kChange,  // +50ms
    kRatio,   // +10%, held as 0.1
  };

  std::string text;
  Metric metric = Metric::kWeight;
  std::string measure = {};
  double quantile = 0;
  std::string pattern = {};
  model::Unit unit = model::Unit::kNone;  // Of the metric.
  Comparison comparison = Comparison::kAbove;
  Limit limit_kind = Limit::kValue;
  double limit = 0;

  bool is_relative() const { return limit_kind != Limit::kValue; }
  bool looks_upwards() const {
    return comparison == Comparison::kAbove || comparison == Comparison::kAtLeast;
  }
  bool Holds(double left, double right) const;
};

// `has_base` tells `diff` from `check`. Throws a usage Error that says what to type.
Rule ParseRule(const std::string& text, bool has_base);

}  // namespace tailfin::analysis
