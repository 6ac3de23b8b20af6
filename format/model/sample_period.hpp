// Our samples each have a weight, but most other tools only count samples. For those, an export
// chooses a period, and writes each sample as many times as it has periods.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "format/model/constants.hpp"
#include "format/model/cpu_count.hpp"
#include "format/model/time.hpp"

namespace tailfin::model {

class PeriodChooser {
 public:
  void Add(Nanos weight, const Constants& constants, Id stack) {
    if (weight <= 0) return;
    total_ += static_cast<double>(weight);
    ++count_;
    const std::vector<Id>& frames = constants.stacks[stack].frames;
    const bool is_remainder =
        !frames.empty() &&
        constants.methods[constants.frames[frames.front()].method].name == kNotSampledFrame;
    // The tail of a short thread has little say, and a heavy sample no more than a usual one.
    if (!is_remainder) votes_[Rounded(weight)] += std::min(weight, kUsualPeriod);
  }

  // The weight of an ordinary sample, unless that would multiply the samples beyond reason.
  Nanos Choose() const {
    Nanos all = 0;
    for (const auto& [weight, votes] : votes_) all += votes;
    Nanos period = kUsualPeriod;
    Nanos seen = 0;
    for (const auto& [weight, votes] : votes_) {
      period = weight;
      if ((seen += votes) > all / 4) break;
    }
    const double least = total_ / (kMostCopies * static_cast<double>(count_) + kFreeCopies);
    return std::max(period, static_cast<Nanos>(least));
  }

 private:
  static constexpr Nanos kUsualPeriod = 10 * kMillisecond;
  static constexpr double kMostCopies = 16;  // On average.
  static constexpr double kFreeCopies = 100'000;

  // To three digits, so that there are few different ones.
  static Nanos Rounded(Nanos weight) {
    weight = std::min(weight, INT64_MAX / 2);
    Nanos step = 1;
    while (weight / step >= 1000) step *= 10;
    return (weight / step + (weight % step > step / 2 ? 1 : 0)) * step;
  }

  std::map<Nanos, Nanos> votes_;  // By weight.
  double total_ = 0;
  uint64_t count_ = 0;
};

// How many periods a weight has, when weights of the sum `before` precede it. What rounding takes
// from one weight goes to the next, so any run of them is right to within one period.
inline uint64_t PeriodsIn(uint64_t before, Nanos weight, Nanos period) {
  const auto step = static_cast<uint64_t>(period);
  return ((before % step + step / 2) % step + std::max<Nanos>(weight, 0) % step) / step +
         std::max<Nanos>(weight, 0) / step;
}

}  // namespace tailfin::model
