#include "daemon/features/observe/timer_audit.hpp"

#include <gtest/gtest.h>

namespace tailfin::daemon {
namespace {

TEST(TimerAudit, IgnoresWhatCameBeforeItAndWhatChanceExplains) {
  constexpr model::Nanos kInterval = 10 * model::kMillisecond;
  TimerAudit audit(kInterval);
  EXPECT_EQ(audit.FindMissing(5000 * kInterval, 0), 0);
  for (int second = 1; second < 1000; ++second) {
    EXPECT_EQ(audit.FindMissing((5000 + 100 * second) * kInterval, 97 * second * kInterval), 0);
  }
}

TEST(TimerAudit, GivesMissingTimeOnceHoweverSlowlyItComes) {
  constexpr model::Nanos kInterval = 10 * model::kMillisecond;
  TimerAudit audit(kInterval);
  model::Nanos found = 0;
  for (int step = 0; step <= 100; ++step)
    found += audit.FindMissing(2 * step * kInterval, step * kInterval);
  EXPECT_EQ(found, 100 * kInterval);
}

TEST(TimerAudit, GivesSmallerAmountsAtTheExit) {
  constexpr model::Nanos kInterval = 10 * model::kMillisecond;
  TimerAudit audit(kInterval);
  audit.FindMissing(0, 0);
  EXPECT_EQ(audit.FindMissing(10 * kInterval, 5 * kInterval), 0);
  EXPECT_EQ(audit.FindMissing(10 * kInterval, 5 * kInterval, true), 5 * kInterval);
}

}  // namespace
}  // namespace tailfin::daemon
