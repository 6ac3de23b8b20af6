// A clock that moves only when a test tells it to.
#pragma once

#include <atomic>

#include "common/base/clock.hpp"

namespace tailfin::testing {

class ManualClock final : public Clock {
 public:
  int64_t Now() const override { return began_ + passed_; }
  int64_t SteadyNow() const override { return steady_began_ + passed_; }
  void Advance(int64_t nanoseconds) { passed_ += nanoseconds; }

 private:
  const int64_t began_ = Real().Now();
  const int64_t steady_began_ = Real().SteadyNow();
  std::atomic<int64_t> passed_{0};  // Advance adds to it; the code under test loads it.
};

}  // namespace tailfin::testing
