#include "agent/jvm/features/profile/hot_rounds.hpp"

#include <gmock/gmock.h>

namespace tailfin::jvm {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr int64_t kSecond = 1'000'000'000;

TEST(HotRounds, TheTimeOfTheJitDoesNotEndTheProbing) {
  const auto seconds_of_probing = [](int64_t jit_each_second) {
    HotRounds::Clocks now;
    HotRounds rounds(now);
    const auto plenty = [&](std::string_view, std::string_view) { return now.cpu; };
    for (int sample = 0; sample < 500; ++sample) rounds.AddSample("app/Parser.next");
    EXPECT_TRUE(rounds.Advance(now, 1, plenty));
    do {
      now.cpu += kSecond;
      now.jit += jit_each_second;
    } while (!rounds.Advance(now, 1, plenty) && now.cpu < 100 * kSecond);
    return now.cpu / kSecond;
  };
  EXPECT_EQ(seconds_of_probing(0), 2);
  EXPECT_EQ(seconds_of_probing(kSecond / 2), 4);
  EXPECT_EQ(seconds_of_probing(5 * kSecond), 6);
}

TEST(HotRounds, TheNextRoundWaitsUntilTheLastIsWithinTheBudget) {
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

TEST(HotRounds, ASparedMethodGetsNoProbesOrLosesThem) {
  std::set<std::string_view> spared{"descend"};
  const HotRounds::Clocks now;
  HotRounds rounds(now,
                   [&](std::string_view, std::string_view name) { return spared.contains(name); });
  const auto none = [](std::string_view, std::string_view) { return 0; };
  for (int sample = 0; sample < 200; ++sample) {
    for (const char* method : {"app/Tree.descend", "app/Tree.visit", "app/Parser.next"}) {
      rounds.AddSample(method);
    }
  }
  EXPECT_TRUE(rounds.Advance(now, 1, none));
  EXPECT_THAT(rounds.pattern(), AllOf(HasSubstr("Tree.visit"), Not(HasSubstr("Tree.descend"))));
  EXPECT_FALSE(rounds.Advance(now, 1, none));

  spared.insert("visit");
  EXPECT_TRUE(rounds.Advance(now, 1, none));
  EXPECT_THAT(rounds.pattern(), AllOf(HasSubstr("Parser.next"), Not(HasSubstr("Tree"))));
}

}  // namespace
}  // namespace tailfin::jvm
