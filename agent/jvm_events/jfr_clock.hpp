// The clock of jdk.jfr.internal.JVM.counterTime, which runs without a recording. It is the cycle
// counter or the monotonic clock, less a constant.
#pragma once

#include <jni.h>

#include "format/wire/clock.hpp"

namespace tailfin::jvm {

class JfrClock {
 public:
  // The longer before Calibrate, the better the cycle counter's rate is known.
  void BeginCalibration();
  // Once. False if the class has no such method.
  bool Calibrate(JNIEnv* jni, jclass jvm_class);

  // Then adding offset() gives the stream's ticks.
  bool IsStreamClock() const { return kind_ == stream_kind_; }
  wire::Ticks offset() const { return offset_; }
  double ticks_in_nanosecond() const { return RateOf(kind_); }

  // Makes both the stream's ticks.
  void Convert(wire::Ticks& start, wire::Ticks& end) const;

 private:
  double RateOf(wire::ClockKind kind) const;

  wire::ClockReading first_{};
  wire::ClockKind kind_{};
  wire::ClockKind stream_kind_{};
  wire::Ticks offset_ = 0;
  double cycles_in_nanosecond_ = 1;
};

}  // namespace tailfin::jvm
