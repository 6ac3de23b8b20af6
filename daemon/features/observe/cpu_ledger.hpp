// Makes the weights of samples from outside add up to the kernel's count of a process's CPU time.
//
// It is chance how often a processor's clock finds one process running, so each batch of its
// samples shares the time that has been used since the last batch. A thread's clock misses whole
// kinds of time, which must not go to its samples: they weigh their period at most.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "format/model/time.hpp"

namespace tailfin::daemon {

class CpuLedger {
 public:
  struct Shares {
    model::Nanos sampled = 0;
    model::Nanos unsampled = 0;  // More than chance explains, as when samples have been lost.
  };

  CpuLedger() = default;
  CpuLedger(model::Nanos interval, bool is_processor_clock)
      : interval_(interval), is_processor_clock_(is_processor_clock) {}

  // Takes a reading of the process's clock. What was used before the first does not count.
  void Count(model::Nanos cpu_time) {
    if (!start_) start_ = cpu_time - used_;
    used_ = std::max(used_, cpu_time - *start_);
  }
  // For samples of a process whose clock has gone before it could be read again.
  void Assume(model::Nanos nominal) { used_ = std::max(used_, accounted_ + nominal); }

  // The part of the count that no weight stands for yet.
  model::Nanos owed() const { return used_ - accounted_; }
  // The reading up to which the weights account for the process's time.
  std::optional<model::Nanos> position() const {
    return start_ ? std::optional(*start_ + accounted_) : std::nullopt;
  }

  // For a batch whose periods add up to `nominal`.
  Shares Weigh(model::Nanos nominal) {
    if (!is_processor_clock_) return {Pay(nominal)};
    const model::Nanos sampled = Pay(2 * nominal + LongestGap());
    return {sampled, Pay(owed())};
  }
  // For when no next batch can be waited for. The sampled share belongs with the last sample.
  Shares Settle() {
    const bool is_chance = is_processor_clock_ && owed() <= LongestGap();
    return is_chance ? Shares{Pay(owed()), 0} : Shares{0, Pay(owed())};
  }
  // Accounts for that much, or for as much as is owed.
  model::Nanos Pay(model::Nanos time) {
    const model::Nanos paid = std::min(time, owed());
    accounted_ += paid;
    return paid;
  }

  // What the count has gained since the last call.
  model::Nanos TakeCounted() { return used_ - std::exchange(reported_, used_); }

 private:
  // The count of a thread that runs on another processor is as old as the scheduler's last tick.
  model::Nanos LongestGap() const { return std::max(6 * interval_, 10 * model::kMillisecond); }

  model::Nanos interval_ = 0;
  bool is_processor_clock_ = false;
  std::optional<model::Nanos> start_;
  model::Nanos used_ = 0;  // These three count from `start_`.
  model::Nanos accounted_ = 0;
  model::Nanos reported_ = 0;
};

// Decides whether a dump gets the last few milliseconds of CPU time as `[not sampled]`. The next
// sample would have stood for them, and then weighs that much less. So a reader who comes very
// often must leave them to that sample, or the stacks would lose much of their weight.
class DumpPacer {
 public:
  bool MaySettle(model::Nanos owed, model::Nanos cpu_time, model::Nanos interval) {
    const bool is_soon = settled_at_ && cpu_time - *settled_at_ < 50 * interval;
    if (owed < (is_soon ? 2 * interval : model::kMillisecond)) return false;
    settled_at_ = cpu_time;
    return true;
  }

 private:
  std::optional<model::Nanos> settled_at_;
};

}  // namespace tailfin::daemon
