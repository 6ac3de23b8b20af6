#include "agent/jvm/features/events/jfr_clock.hpp"

#include <cmath>

#include "agent/core/stream.hpp"

namespace tailfin::jvm {
namespace {

using wire::ClockKind;

wire::ClockReading ReadCycles() {
  return wire::ReadBoth(ClockKind::kCycleCounter, CLOCK_MONOTONIC);
}

// How far a clock of this kind is ahead of JFR's, from the tightest of several readings.
wire::Ticks Origin(JNIEnv* jni, jclass jvm_class, jmethodID counter_time, ClockKind kind) {
  constexpr int kTries = 16;
  wire::Ticks origin = 0;
  wire::Ticks best_spread = UINT64_MAX;
  for (int tries = 0; tries < kTries && jni->ExceptionCheck() == JNI_FALSE; ++tries) {
    const wire::Ticks before = wire::ReadTicks(kind);
    const wire::Ticks theirs = jni->CallStaticLongMethod(jvm_class, counter_time);
    const wire::Ticks spread = wire::ReadTicks(kind) - before;
    if (spread < best_spread) origin = before + spread / 2 - theirs;
    best_spread = std::min(best_spread, spread);
  }
  return origin;
}

}  // namespace

void JfrClock::BeginCalibration() { first_ = ReadCycles(); }

bool JfrClock::Calibrate(JNIEnv* jni, jclass jvm_class) {
  jmethodID counter_time = jni->GetStaticMethodID(jvm_class, "counterTime", "()J");
  if (counter_time == nullptr) return false;
  stream_kind_ = agent::Stream::Clock();
  const auto origin_on = [&](ClockKind kind) { return Origin(jni, jvm_class, counter_time, kind); };
  const wire::Ticks early_cycles = origin_on(ClockKind::kCycleCounter);
  const wire::Ticks early_nanos = origin_on(ClockKind::kMonotonic);

  wire::ClockReading last = ReadCycles();
  const int64_t enough = std::max(first_.time + 1'000'000, last.time + 200'000);
  while (last.time < enough) last = ReadCycles();
  cycles_in_nanosecond_ =
      static_cast<double>(last.ticks - first_.ticks) / static_cast<double>(last.time - first_.time);

  // The JVM may ignore UseFastUnorderedTimeStamps, so its clock is the one that it keeps pace with.
  const wire::Ticks cycles = origin_on(ClockKind::kCycleCounter);
  const wire::Ticks nanos = origin_on(ClockKind::kMonotonic);
  if (jni->ExceptionCheck() != JNI_FALSE) return false;
  const bool counts_cycles = std::abs(static_cast<int64_t>(cycles - early_cycles)) <
                             std::abs(static_cast<int64_t>(nanos - early_nanos));
  kind_ = counts_cycles ? ClockKind::kCycleCounter : ClockKind::kMonotonic;
  origin_ = counts_cycles ? cycles : nanos;
  scale_ = RateOf(stream_kind_) / RateOf(kind_);
  if (kind_ == stream_kind_) {
    offset_ = origin_;
    good_until_ = INT64_MAX;
  }
  return true;
}

double JfrClock::RateOf(ClockKind kind) const {
  return kind == ClockKind::kCycleCounter ? cycles_in_nanosecond_ : 1;
}

// The offset moves only when it is off by a microsecond, so that the order of events survives.
void JfrClock::Renew() {
  constexpr double kGoodNanoseconds = 10e6;
  constexpr double kToleratedNanoseconds = 1000;
  const wire::ClockReading now = ReadCycles();
  const auto ticks_of = [&](ClockKind kind) {
    return kind == ClockKind::kCycleCounter ? now.ticks : static_cast<wire::Ticks>(now.time);
  };
  const auto theirs = static_cast<int64_t>(ticks_of(kind_) - origin_);
  const auto scaled = static_cast<int64_t>(static_cast<double>(theirs) * scale_);
  const wire::Ticks offset = ticks_of(stream_kind_) - scaled;
  const auto error = static_cast<double>(static_cast<int64_t>(offset - offset_));
  if (std::abs(error) > kToleratedNanoseconds * RateOf(stream_kind_)) offset_ = offset;
  good_until_ = theirs + static_cast<int64_t>(kGoodNanoseconds * RateOf(kind_));
}

}  // namespace tailfin::jvm
