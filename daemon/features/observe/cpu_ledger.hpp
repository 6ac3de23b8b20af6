// Gives the samples of a processor's clock their weights.
//
// On a busy machine it is chance how often that clock finds one process running, while the kernel
// counts the process's CPU time exactly. So each batch of samples shares the time that has been
// used since the last. A brief process keeps the clock's period as its weight: one that has a
// sample has had luck, and stands for those that have none.
#pragma once

#include <algorithm>
#include <optional>

#include "format/model/time.hpp"

namespace tailfin::daemon {

class CpuLedger {
 public:
  struct Shares {
    model::Nanos sampled = 0;
    model::Nanos unsampled = 0;  // More than chance explains, as when samples have been lost.
  };

  explicit CpuLedger(model::Nanos interval) : interval_(interval) {}

  // For a batch whose periods add up to `nominal`, and the process's CPU time after it if that is
  // known. Time without a sample is carried to the next batch.
  Shares Weigh(model::Nanos nominal, std::optional<model::Nanos> cpu_time) {
    if (!start_) {
      start_ = cpu_time;
      return {nominal};
    }
    if (cpu_time) used_ = std::max(used_, *cpu_time - *start_);
    Shares shares{nominal};
    if (cpu_time && nominal != 0 && !IsBrief()) {
      shares.sampled = std::clamp(owed(), nominal / 4, 2 * nominal + LongestGap());
      shares.unsampled = std::max<model::Nanos>(owed() - shares.sampled, 0);
    }
    accounted_ += shares.sampled + shares.unsampled;
    return shares;
  }

  // For when no next batch can be waited for. The sampled share belongs with the last sample.
  Shares Settle() {
    if (IsBrief() || owed() < interval_ / 2) return {};
    const Shares shares = owed() <= LongestGap() ? Shares{owed(), 0} : Shares{0, owed()};
    accounted_ = used_;
    return shares;
  }

 private:
  bool IsBrief() const { return used_ < 5 * interval_; }
  model::Nanos owed() const { return used_ - accounted_; }
  // The count of a thread that runs on another processor is as old as the scheduler's last tick.
  model::Nanos LongestGap() const { return std::max(6 * interval_, 10 * model::kMillisecond); }

  model::Nanos interval_;
  std::optional<model::Nanos> start_;
  model::Nanos used_ = 0;
  model::Nanos accounted_ = 0;
};

}  // namespace tailfin::daemon
