#include "agent/jvm_events/jfr_clock.hpp"

#include "agent/core/stream.hpp"
#include "agent/jvm/vm_structs.hpp"

namespace tailfin::jvm {
namespace {

using wire::ClockKind;

wire::ClockReading ReadCycles() {
  return wire::ReadBoth(ClockKind::kCycleCounter, CLOCK_MONOTONIC);
}

}  // namespace

void JfrClock::BeginCalibration() { first_ = ReadCycles(); }

bool JfrClock::Calibrate(JNIEnv* jni, jclass jvm_class) {
  jmethodID counter_time = jni->GetStaticMethodID(jvm_class, "counterTime", "()J");
  if (counter_time == nullptr) return false;
  kind_ =
      IsVmFlagOn("UseFastUnorderedTimeStamps") ? ClockKind::kCycleCounter : ClockKind::kMonotonic;
  stream_kind_ = agent::Stream::Clock();

  constexpr int kTries = 32;
  wire::Ticks best_spread = UINT64_MAX;
  for (int tries = 0; tries < kTries; ++tries) {
    const wire::Ticks before = wire::ReadTicks(kind_);
    const wire::Ticks theirs = jni->CallStaticLongMethod(jvm_class, counter_time);
    const wire::Ticks spread = wire::ReadTicks(kind_) - before;
    if (jni->ExceptionCheck() != JNI_FALSE) return false;
    if (spread < best_spread) offset_ = before + spread / 2 - theirs;
    best_spread = std::min(best_spread, spread);
  }

  constexpr int64_t kLeastNanoseconds = 1'000'000;
  wire::ClockReading last = ReadCycles();
  while (last.time - first_.time < kLeastNanoseconds) last = ReadCycles();
  cycles_in_nanosecond_ =
      static_cast<double>(last.ticks - first_.ticks) / static_cast<double>(last.time - first_.time);
  return true;
}

double JfrClock::RateOf(ClockKind kind) const {
  return kind == ClockKind::kCycleCounter ? cycles_in_nanosecond_ : 1;
}

void JfrClock::Convert(wire::Ticks& start, wire::Ticks& end) const {
  start += offset_;
  end += offset_;
  if (IsStreamClock()) return;
  const wire::Ticks theirs = wire::ReadTicks(kind_);
  const wire::Ticks ours = wire::ReadTicks(stream_kind_);
  const double scale = RateOf(stream_kind_) / RateOf(kind_);
  for (wire::Ticks* const time : {&start, &end}) {
    const auto age = static_cast<double>(static_cast<int64_t>(theirs - *time));
    *time = ours - static_cast<int64_t>(age * scale);
  }
}

}  // namespace tailfin::jvm
