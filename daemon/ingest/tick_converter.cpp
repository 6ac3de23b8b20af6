#include "daemon/ingest/tick_converter.hpp"

#include <cmath>
#include <mutex>
#include <thread>

namespace tailfin::daemon {
namespace {

using Reading = wire::ClockReading;

// Measures the cycle counter against the monotonic clock, over as long a time as both have run
// together. A suspend stops the clock, while the counter runs on or starts again from zero.
class Calibration {
 public:
  static Calibration& Shared() {
    static Calibration calibration;
    return calibration;
  }

  double NanosPerCycle() {
    const std::lock_guard lock(mutex_);
    Reading now = Read();
    if (rate_ == 0 || !IsInStep(now)) {
      first_ = now;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      now = Read();
    }
    last_ = now;
    rate_ =
        static_cast<double>(now.time - first_.time) / static_cast<double>(now.ticks - first_.ticks);
    return rate_;
  }

 private:
  static Reading Read() { return ReadBoth(wire::ClockKind::kCycleCounter, CLOCK_MONOTONIC); }

  // NTP bends the clock by at most 0.05%.
  bool IsInStep(const Reading& now) const {
    const auto passed = static_cast<double>(now.time - last_.time);
    const auto cycles = static_cast<double>(static_cast<int64_t>(now.ticks - last_.ticks));
    return std::abs(cycles * rate_ - passed) < passed / 1000 + 100'000;
  }

  std::mutex mutex_;
  Reading first_{};
  Reading last_{};
  double rate_ = 0;
};

}  // namespace

void TickConverter::BeginCalibration() { Calibration::Shared().NanosPerCycle(); }

void TickConverter::Update() {
  const double rate =
      kind_ == wire::ClockKind::kCycleCounter ? Calibration::Shared().NanosPerCycle() : 1;
  const Reading now = ReadBoth(kind_, CLOCK_REALTIME);
  newest_ = std::clamp<int64_t>(now.ticks - anchor_ticks_, 0, kOldest);
  if (std::abs(ToTime(now.ticks) - now.time) > 1000) {
    anchor_ticks_ = now.ticks;
    anchor_time_ = now.time;
    nanos_per_tick_ = rate;
    newest_ = 0;
  }
}

}  // namespace tailfin::daemon
