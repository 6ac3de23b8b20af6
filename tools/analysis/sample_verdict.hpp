// Verdicts on sums of samples, with the methods behind them.
#pragma once

#include "tools/analysis/verdict.hpp"

namespace tailfin::analysis {

// As Judge, for a rule about a weight or a share.
Verdict JudgeSamples(const Rule& rule, const Evidence* base_evidence, const Evidence& evidence);

}  // namespace tailfin::analysis
