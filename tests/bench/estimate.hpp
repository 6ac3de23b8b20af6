#pragma once

#include <cmath>
#include <numeric>
#include <vector>

namespace tailfin::bench {

struct Estimate {
  double mean, standard_error;
};

// Of two or more independent measurements.
inline Estimate MeanOf(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::reduce(values.begin(), values.end()) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {mean, std::sqrt(squares / (count - 1) / count)};
}

}  // namespace tailfin::bench
