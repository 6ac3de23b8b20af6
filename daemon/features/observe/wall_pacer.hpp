// Decides how often to look at a process's waiting threads, so that looking stays cheap.
//
// Rounds come at the interval while a budget lasts, and further apart once it is spent. They also
// slow down while every thread keeps coming back to the same wait. A round's pace never depends on
// what that round will find, so weights stay unbiased at any pace.
#pragma once

#include <algorithm>
#include <cstddef>

#include "format/model/time.hpp"

namespace tailfin::daemon {

class WallPacer {
 public:
  static constexpr model::Nanos kLongestQuietGap = model::kSecond;

  // An interval that somebody has asked for may cost far more than the default.
  WallPacer(model::Nanos interval, bool is_asked_for)
      : interval_(interval), is_asked_for_(is_asked_for) {}

  struct Round {
    model::Nanos passed = 0;     // Since the round before.
    model::Nanos cost = 0;       // In CPU time.
    model::Nanos used = 0;       // By the process, meanwhile.
    model::Nanos quiet_for = 0;  // Since a thread was last found in a new place.
    size_t threads = 0;
    size_t processes = 1;  // Whose rounds share the daemon.
    size_t waits = 0;      // Of threads that were found in another wait than before.
  };
  struct Gap {
    model::Nanos whole;
    model::Nanos for_quiet;  // The part that a process with news would not have had.
  };

  Gap Next(const Round& round) {
    // Opening a library or meeting a thousand threads is no sign of what later rounds cost.
    const double cost = std::min(static_cast<double>(round.cost), 4 * usual_cost_ + 1e6);
    usual_cost_ += (cost - usual_cost_) / 4;
    usual_waits_ += (static_cast<double>(round.waits) - usual_waits_) / 8;
    const double share = ShareOfCore(round);
    credit_ =
        std::clamp(credit_ + share * static_cast<double>(round.passed) - cost, -kCredit, kCredit);
    // The margin pays a debt off.
    const model::Nanos paced =
        credit_ > 0 ? interval_
                    : std::max(interval_, std::min(Nanos(1.2 * usual_cost_ / share), kLongestGap));
    const model::Nanos cheap =
        std::max(Nanos(usual_cost_ / kQuietShare),
                 static_cast<model::Nanos>(round.processes) * kGapForEachProcess);
    const model::Nanos quiet = std::min({round.quiet_for / 16, cheap, kLongestQuietGap});
    return {std::max(paced, quiet), std::max<model::Nanos>(quiet - paced, 0)};
  }

 private:
  static constexpr double kCredit = 250e6;  // Nanoseconds of CPU time.
  static constexpr double kQuietShare = 0.0001;
  static constexpr model::Nanos kGapForEachProcess = 4 * model::kMillisecond;
  static constexpr model::Nanos kLongestGap = 5 * model::kSecond;

  static model::Nanos Nanos(double time) { return static_cast<model::Nanos>(time); }

  double ShareOfCore(const Round& round) const {
    constexpr double kOfOne = 0.003, kOfAll = 0.03, kOfProcessesUse = 0.001, kAskedFor = 0.1;
    if (is_asked_for_) return kAskedFor;
    const double thousands = std::max(static_cast<double>(round.threads) / 1000, 1.0);
    const double cores =
        static_cast<double>(round.used) / static_cast<double>(std::max(round.passed, interval_));
    // Where many threads go from wait to wait, that is what the recording is for.
    constexpr double kOfEachWait = 0.006, kMostForWaits = 0.017;
    const double of_one = kOfOne + std::clamp(kOfEachWait * (usual_waits_ - 1), 0.0, kMostForWaits);
    return std::min(of_one + (thousands - 1) * kOfOne,
                    thousands * kOfAll / static_cast<double>(round.processes)) +
           kOfProcessesUse * cores;
  }

  model::Nanos interval_;
  bool is_asked_for_;
  double credit_ = kCredit;
  double usual_cost_ = 0;
  double usual_waits_ = 0;
};

}  // namespace tailfin::daemon
