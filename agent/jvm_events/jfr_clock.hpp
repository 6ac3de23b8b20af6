// The clock of jdk.jfr.internal.JVM.counterTime, which runs without a recording. It is the cycle
// counter or the monotonic clock, less a constant. A line leads from its ticks to the stream's:
//
//   stream's = JFR's * scale + offset
//
// If the two are different clocks they drift apart, so the offset is good for a short while only.
#pragma once

#include <jni.h>

#include <atomic>

#include "format/wire/clock.hpp"

namespace tailfin::jvm {

class JfrClock {
 public:
  // The longer before Calibrate, the better the cycle counter's rate is known.
  void BeginCalibration();
  // Once. False if the class has no such method.
  bool Calibrate(JNIEnv* jni, jclass jvm_class);

  // Renews the offset if it is too old for this time.
  wire::Ticks ToStreamTicks(int64_t ticks);

  // Whether JFR asks the kernel for the time while the stream only reads the cycle counter.
  bool is_costly() const { return kind_ != stream_kind_ && kind_ == wire::ClockKind::kMonotonic; }
  // For that case: JFR's time to a microsecond or two, by the line the other way. It leads back to
  // the very cycle, and steps as the offset does.
  int64_t Estimate();

  double ticks_in_nanosecond() const { return RateOf(kind_); }
  // For Java code, which follows the line itself.
  double scale() const { return scale_; }
  const void* offset_place() const { return &offset_; }
  const void* good_until_place() const { return &good_until_; }

 private:
  double RateOf(wire::ClockKind kind) const;
  int64_t Scaled(int64_t ticks) const;
  void Renew();

  wire::ClockReading first_{};
  wire::ClockKind kind_{};
  wire::ClockKind stream_kind_{};
  wire::Ticks origin_ = 0;  // The constant.
  double cycles_in_nanosecond_ = 1;
  double scale_ = 1;
  double inverse_scale_ = 1;
  // Renew stores them in this order and readers load them in the other. Any thread may renew.
  std::atomic<wire::Ticks> offset_{0};
  std::atomic<int64_t> good_until_{INT64_MIN};
};

}  // namespace tailfin::jvm
