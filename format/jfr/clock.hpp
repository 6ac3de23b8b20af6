// Turns a chunk's ticks and other units into nanoseconds, with the JDK's arithmetic.
#pragma once

#include "format/jfr/encoding.hpp"
#include "format/jfr/vocabulary.hpp"

namespace tailfin::jfr {

class Clock {
 public:
  explicit Clock(const ChunkHeader& header);

  model::Nanos Convert(int64_t value, TimeScale scale) const;
  // The start and end of an event; they are in order and far from overflow.
  model::TimeRange Span(int64_t start_ticks, int64_t duration_ticks) const;

 private:
  model::Nanos FromTicks(int64_t ticks) const;

  model::Nanos start_nanos_;
  int64_t start_ticks_;
  double ticks_per_nano_;
};

}  // namespace tailfin::jfr
