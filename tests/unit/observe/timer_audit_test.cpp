#include "daemon/features/observe/timer_audit.hpp"

#include <gtest/gtest.h>

namespace tailfin::daemon {
namespace {

TEST(TimerAudit, IgnoresWhatCameBeforeItAndWhatChanceExplains) {
  constexpr model::Nanos kInterval = 10 * model::kMillisecond;
  TimerAudit audit(kInterval);
  EXPECT_FALSE(audit.FindsMissingTime(5000 * kInterval, 0));
  for (int second = 1; second < 1000; ++second) {
    EXPECT_FALSE(
        audit.FindsMissingTime((5000 + 100 * second) * kInterval, 97 * second * kInterval));
  }
}

TEST(TimerAudit, FindsMissingTimeHoweverSlowlyItComes) {
  constexpr model::Nanos kInterval = 10 * model::kMillisecond;
  TimerAudit audit(kInterval);
  int step = 0;
  while (step < 100 && !audit.FindsMissingTime(2 * step * kInterval, step * kInterval)) ++step;
  EXPECT_EQ(step, 10);
}

}  // namespace
}  // namespace tailfin::daemon
