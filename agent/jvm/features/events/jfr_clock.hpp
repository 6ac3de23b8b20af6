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
  // Call it once. False if the class has no such method.
  bool Calibrate(JNIEnv* jni, jclass jvm_class);

  // For a time past good_until.
  void Renew();

  // Whether JFR asks the kernel for the time while the stream only reads the cycle counter.
  bool is_costly() const { return kind_ != stream_kind_ && kind_ == wire::ClockKind::kMonotonic; }
  double ticks_in_nanosecond() const { return RateOf(kind_); }
  // For java/TailfinEventClock.java, which follows the line.
  double scale() const { return scale_; }
  const void* offset_place() const { return &offset_; }
  const void* good_until_place() const { return &good_until_; }

 private:
  double RateOf(wire::ClockKind kind) const;

  wire::ClockReading first_{};
  wire::ClockKind kind_{};
  wire::ClockKind stream_kind_{};
  wire::Ticks origin_ = 0;  // The constant.
  double cycles_in_nanosecond_ = 1;
  double scale_ = 1;
  // Renew stores them in this order and readers load them in the other. Any thread may renew.
  std::atomic<wire::Ticks> offset_{0};
  std::atomic<int64_t> good_until_{INT64_MIN};
};

}  // namespace tailfin::jvm
