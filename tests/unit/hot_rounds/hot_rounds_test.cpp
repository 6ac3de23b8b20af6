#include "agent/jvm_profile/hot_rounds.hpp"

#include <gmock/gmock.h>

namespace tailfin::jvm {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

TEST(HotRounds, TheNextRoundWaitsUntilTheLastIsWithinTheBudget) {
  constexpr int64_t kSecond = 1'000'000'000;
  HotRounds::Clocks now;
  HotRounds rounds(now);
  // Gives the CPU time at which the probes next change.
  const auto run = [&](const std::string& hot_method) {
    do {
      now.cpu += kSecond;
      for (int sample = 0; sample < 100; ++sample) rounds.AddSample(hot_method);
    } while (!rounds.Advance(now, 1, [](std::string_view, std::string_view) { return 0; }) &&
             now.cpu < 10'000 * kSecond);
    return now.cpu;
  };
  const int64_t first = run("app/Parser.next");
  EXPECT_THAT(rounds.pattern(), HasSubstr("Parser.next"));
  rounds.Charge(3 * kSecond);
  run("app/Parser.next");
  EXPECT_EQ(rounds.pattern(), "");

  EXPECT_EQ(run("app/Printer.put") - first, 50 * (3 * kSecond));
  EXPECT_THAT(rounds.pattern(), AllOf(HasSubstr("Printer.put"), Not(HasSubstr("Parser"))));
}

}  // namespace
}  // namespace tailfin::jvm
