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
};

// `base` is null for `check`, and otherwise shares its Dictionary with `now`.
Verdict Judge(const Rule& rule, const Evidence* base, const Evidence& now);

// What changed most in the first measure of two recordings, if they have one in common. `rule` is
// the measure's name.
std::optional<Verdict> Overview(const Evidence& base, const Evidence& now);

}  // namespace tailfin::analysis
