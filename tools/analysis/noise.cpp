#include "tools/analysis/noise.hpp"

#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace tailfin::analysis {
namespace {

constexpr double kDeviations = 2.326;  // The normal distribution's 99th percentile.
constexpr double kUnknown = std::numeric_limits<double>::infinity();
constexpr uint64_t kFewestValues = 10;

// The 98th percentile of Student's t distribution. Past the table, a series gives it to 0.1%.
double StudentQuantile(size_t freedom) {
  constexpr std::array kFew{15.895, 4.849, 3.482, 2.999, 2.757, 2.612, 2.517, 2.449, 2.398, 2.359};
  if (freedom <= kFew.size()) return kFew.at(freedom - 1);
  const auto degrees = static_cast<double>(freedom);
  return 2.054 + 2.679 / degrees + 3.414 / (degrees * degrees);
}

double SumOfSquaredDeviations(const std::vector<double>& values) {
  const double mean = Mean(values);
  double sum = 0;
  for (const double value : values) sum += (value - mean) * (value - mean);
  return sum;
}

}  // namespace

double Grain(const Portion& portion) {
  const Tally& tally = portion.part.weight > 0 ? portion.part : portion.whole;
  return tally.weight > 0 ? tally.squares / tally.weight : 0;
}

double Mean(const std::vector<double>& values) {
  if (values.empty()) return 0;
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

// The two sides are taken to vary alike, which lets one of them be a single run.
double NoiseOfRuns(const std::vector<double>& base, const std::vector<double>& now,
                   double resolution) {
  const size_t freedom = base.size() + now.size() - 2;
  const double variance =
      (SumOfSquaredDeviations(base) + SumOfSquaredDeviations(now)) / static_cast<double>(freedom);
  return StudentQuantile(freedom) * std::max(std::sqrt(variance), resolution) *
         std::sqrt(1 / static_cast<double>(base.size()) + 1 / static_cast<double>(now.size()));
}

// Samples arrive as a Poisson process at worst, so a sum has the variance mean × grain. The mean is
// pooled over both runs, which keeps a run with no sample from looking certain.
double NoiseOfWeight(const Portion& base, const Portion& now) {
  const double base_grain = Grain(base) > 0 ? Grain(base) : Grain(now);
  const double now_grain = Grain(now) > 0 ? Grain(now) : base_grain;
  return kDeviations * std::sqrt(base.part.weight * now_grain + now.part.weight * base_grain);
}

double NoiseOfVariance(double variance) { return kDeviations * std::sqrt(variance); }

double NoiseOfShare(const Portion& base, const Portion& now) {
  if (base.whole.weight == 0 || now.whole.weight == 0) return kUnknown;
  const auto samples = [](const Tally& tally) {
    return tally.weight * tally.weight / tally.squares;
  };
  const double base_samples = samples(base.whole);
  const double now_samples = samples(now.whole);
  const double pooled = (base.part.weight / base.whole.weight * base_samples +
                         now.part.weight / now.whole.weight * now_samples) /
                        (base_samples + now_samples);
  return kDeviations *
         std::sqrt(std::max(pooled * (1 - pooled), 0.0) * (1 / base_samples + 1 / now_samples));
}

// The rank of a quantile is binomial, whatever the shape of the values. Near the top that fails,
// so six more ranks are allowed: seven values of one run top the other run once in 128 times.
double NoiseOfQuantile(const Distribution& base, const Distribution& now, double quantile) {
  if (std::min(base.count(), now.count()) < kFewestValues) return kUnknown;
  const auto reach = [&](const Distribution& values, double direction) {
    const auto count = static_cast<double>(values.count());
    const double spread = kDeviations * std::sqrt(quantile * (1 - quantile) / count) + 6 / count;
    return static_cast<double>(values.Quantile(quantile + direction * spread) -
                               values.Quantile(quantile));
  };
  const double direction = now.Quantile(quantile) >= base.Quantile(quantile) ? 1 : -1;
  return std::hypot(reach(base, direction), reach(now, -direction));
}

double NoiseOfMean(const Distribution& base, const Distribution& now) {
  if (std::min(base.count(), now.count()) < kFewestValues) return kUnknown;
  return kDeviations * std::sqrt(base.variance() / static_cast<double>(base.count()) +
                                 now.variance() / static_cast<double>(now.count()));
}

}  // namespace tailfin::analysis
