// How far two runs of one unchanged program may differ by chance alone. Each function gives the
// difference that chance exceeds, in a given direction, once in a hundred times.
#pragma once

#include "tools/analysis/durations.hpp"
#include "tools/analysis/profile.hpp"

namespace tailfin::analysis {

// Some samples of one recording, and all that it has of their measure.
struct Portion {
  Tally part;
  Tally whole;
};

double NoiseOfWeight(const Portion& base, const Portion& now);
double NoiseOfShare(const Portion& base, const Portion& now);
// From the sum of the variances of two estimates.
double NoiseOfVariance(double variance);

// These are infinite if there are too few values to tell.
double NoiseOfQuantile(const Distribution& base, const Distribution& now, double quantile);
double NoiseOfMean(const Distribution& base, const Distribution& now);

}  // namespace tailfin::analysis
