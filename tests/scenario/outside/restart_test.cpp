// An agent without a thread cannot call a new daemon, which must find it.
#include <csignal>

#include "tests/scenario/outside/fixture.hpp"

namespace tailfin::testing {
namespace {

using Restarted = Observed;
INSTANTIATE_TEST_SUITE_P(, Restarted,
                         ::testing::Values(Privilege::kKernel, Privilege::kUser,
                                           Privilege::kNoPerf),
                         NameOfPrivilege);

TEST_P(Restarted, TheNextDaemonGoesOnWithTheSameSettings) {
  Start();
  MustRun({"set", pid_, "--cpu", "20ms"});
  const std::string level = Listed("level"), settings = Listed("settings");
  KillDaemon();
  const double meanwhile = Spend("threads 1 300");
  StartDaemon();
  EXPECT_EQ(Listed("state"), "running");
  EXPECT_EQ(Listed("level"), level);
  EXPECT_EQ(Listed("settings"), settings);
  const double later = Spend("spend 300");
  const Recording recording = Dump({pid_});
  // Samples that an agent has committed survive. Without one, the recording tells of the gap.
  const bool is_passive = GetParam() == Privilege::kKernel;
  EXPECT_THAT(SampledMillis(recording, "Spend"), IsAbout(later + (is_passive ? 0 : meanwhile)));
  EXPECT_EQ(recording.OfType("jdk.DataLoss").size(), is_passive ? 1 : 0);
}

TEST_P(Restarted, ACrashUnderTheNextDaemonHasItsStack) {
  Start();
  KillDaemon();
  StartDaemon();
  run_->WriteLine("crash");
  EXPECT_EQ(std::exchange(run_, nullptr)->Finish().status, 128 + SIGSEGV);
  const std::vector<Event> faults = Dump({pid_}).OfType("tailfin.FatalSignal");
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].stack.at(0), "Crash");
}

TEST_P(Restarted, ADetachedProcessStaysSo) {
  Start();
  Spend("spend 100");
  MustRun({"detach", pid_});
  KillDaemon();
  StartDaemon();
  EXPECT_EQ(Listed("state"), "detached");
}

TEST_P(Restarted, AProcessThatBeganWithNoDaemonIsFound) {
  KillDaemon();
  const Words preload{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")};
  Child child(Confined({spender_}), Environment() + preload);
  Child stranger(Confined({spender_}), Words{"TAILFIN_HOME=" + Path("other")} + preload);
  child.Ask("spend 0");
  stranger.Ask("spend 0");
  StartDaemon();
  const double counted = std::stod(child.Ask("spend 300"));
  const char* const place = GetParam() == Privilege::kNoPerf ? "[not sampled]" : "Spend";
  EXPECT_THAT(SampledMillis(Dump({child.pid_text()}), place), IsAbout(counted));
  pid_ = stranger.pid_text();
  EXPECT_EQ(Listed("state"), "");
}

}  // namespace
}  // namespace tailfin::testing
