// From the figures that a rule is about to its verdict, whichever metric gave them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/analysis/verdict.hpp"

namespace tailfin::analysis {

inline constexpr size_t kMaxCulprits = 8;

struct Reading {
  double base = 0;
  double now = 0;
  double noise = 0;  // Of their difference.
  model::Unit unit = model::Unit::kNone;
};

// One figure for each run of each side.
struct Figures {
  bool has_several_runs() const { return !base.empty() && base.size() + now.size() > 2; }

  // The means. Their noise is learned from the runs if there are several, as NoiseOfRuns does it,
  // and is otherwise `noise_of_pair`.
  Reading Read(model::Unit unit, double noise_of_pair, double resolution = 0) const;

  std::vector<double> base, now;
};

// Without culprits.
Verdict Conclude(const Rule& rule, const Reading& reading);
// "10 ms -> 12 ms (+20.0%, noise 3.0%)"
std::string DescribeChange(const Reading& reading);

// An error, since the rule is probably misspelt.
Verdict NothingMatches(const Rule& rule, bool has_base, std::string_view what,
                       std::string_view next_step);
// A healthy program may have no lock wait, leak or pause, so having none must not fail its build.
Verdict NoneHappened(const Rule& rule, std::string_view what, bool was_watched);
Verdict NoCollection(const Rule& rule, const Runs& runs);

}  // namespace tailfin::analysis
