// How far two runs of one unchanged program may differ by chance alone. Each function gives the
// difference that chance exceeds, in a given direction, once in a hundred times.
#pragma once

#include <vector>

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

// Of the difference between the means of several runs a side, from how much the runs of each side
// differ. That covers the machine as well as sampling. Chance exceeds it once in fifty times, and
// no run counts as more exact than `resolution`. There are at least three values.
double NoiseOfRuns(const std::vector<double>& base, const std::vector<double>& now,
                   double resolution);
double Mean(const std::vector<double>& values);

// The weight of a typical sample; 0 if there is none.
double Grain(const Portion& portion);

// These are infinite if there are too few values to tell.
double NoiseOfQuantile(const Distribution& base, const Distribution& now, double quantile);
double NoiseOfMean(const Distribution& base, const Distribution& now);

}  // namespace tailfin::analysis
