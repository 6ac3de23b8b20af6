// Whether a recording, alone or against a base, keeps to a rule, and what is to blame if not.
#pragma once

#include <optional>
#include <string>

#include "tools/analysis/evidence.hpp"
#include "tools/analysis/rule.hpp"
#include "tools/analysis/table.hpp"

namespace tailfin::analysis {

// In order of gravity.
enum class Outcome { kPassed, kUndecided, kFailed, kError };

struct Verdict {
  std::string rule;
  Outcome outcome = Outcome::kPassed;
  std::string detail = {};  // The figures, in a sentence that holds no recorded text.
  Table culprits = {};      // Its last column names the methods or events behind a failure.
  // It is undecided because what the rule is about was watched for and did not happen.
  bool had_nothing_to_judge = false;
  // The run was recorded as the rule needs, and only lacks what the rule names.
  bool lacks_subject = false;
};

// `base` is empty for `check`, and all runs share one Dictionary. A rule on a change compares the
// means of the sides, and any other has to hold for each new run.
Verdict Judge(const Rule& rule, const Runs& base, const Runs& now);

// What changed most in the first measure of two sides, if they have one in common. `rule` is
// the measure's name.
std::optional<Verdict> Overview(const Runs& base_runs, const Runs& new_runs);

}  // namespace tailfin::analysis
