#include "daemon/ingest/tick_converter.hpp"

#include <thread>

namespace tailfin::daemon {
namespace {

using Reading = wire::ClockReading;

const Reading& FirstReading() {
  static const Reading first = ReadBoth(wire::ClockKind::kCycleCounter, CLOCK_MONOTONIC);
  return first;
}

double MeasureNanosPerCycle() {
  const Reading& first = FirstReading();
  const model::Nanos wait = first.time + 2 * model::kMillisecond - wire::ReadNanos(CLOCK_MONOTONIC);
  std::this_thread::sleep_for(std::chrono::nanoseconds(wait));
  const Reading now = ReadBoth(wire::ClockKind::kCycleCounter, CLOCK_MONOTONIC);
  return static_cast<double>(now.time - first.time) / static_cast<double>(now.ticks - first.ticks);
}

}  // namespace

void TickConverter::BeginCalibration() { FirstReading(); }

void TickConverter::Update() {
  const double rate = kind_ == wire::ClockKind::kCycleCounter ? MeasureNanosPerCycle() : 1;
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
