// Verdicts on sums of samples, with the methods behind them.
#pragma once

#include "tools/analysis/verdict.hpp"

namespace tailfin::analysis {

// As Judge, for a rule about a weight or a share.
Verdict JudgeSamples(const Rule& rule, const Runs& base_runs, const Runs& new_runs);

}  // namespace tailfin::analysis
