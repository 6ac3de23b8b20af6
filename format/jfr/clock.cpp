#include "format/jfr/clock.hpp"

#include <algorithm>

namespace tailfin::jfr {
namespace {

using model::Nanos;

// The year 2116, or 146 years. A sum or difference of two such numbers does not overflow.
constexpr Nanos kFarthest = (Nanos{1} << 62) - 1;

Nanos Clamp(Nanos time) { return std::clamp(time, -kFarthest, kFarthest); }

}  // namespace

Clock::Clock(const ChunkHeader& header)
    : start_nanos_(Clamp(header.start_nanos)),
      start_ticks_(header.start_ticks),
      ticks_per_nano_(static_cast<double>(header.ticks_per_second) / model::kSecond) {}

Nanos Clock::FromTicks(int64_t ticks) const {
  if (ticks_per_nano_ == 1) return Clamp(ticks);
  constexpr auto kBound = static_cast<double>(kFarthest);
  return Clamp(static_cast<Nanos>(
      std::clamp(static_cast<double>(ticks) / ticks_per_nano_, -kBound, kBound)));
}

Nanos Clock::Convert(int64_t value, TimeScale scale) const {
  if (value == model::kTimeNotAvailable || value == model::kTimeForever) return value;
  if (scale.nanos_per_step == 0) {
    return scale.unit == model::Unit::kTimestamp ? Span(value, 0).from : FromTicks(value);
  }
  Nanos nanos = 0;
  if (!__builtin_mul_overflow(value, scale.nanos_per_step, &nanos)) return nanos;
  return value < 0 ? model::kTimeNotAvailable : model::kTimeForever;
}

model::TimeRange Clock::Span(int64_t start_ticks, int64_t duration_ticks) const {
  const auto since_start = static_cast<int64_t>(static_cast<uint64_t>(start_ticks) - start_ticks_);
  const Nanos start = Clamp(start_nanos_ + FromTicks(since_start));
  return {start, duration_ticks > 0 ? start + FromTicks(duration_ticks) : start};
}

}  // namespace tailfin::jfr
