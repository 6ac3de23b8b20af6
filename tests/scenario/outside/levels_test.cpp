// What the daemon does for agents that have no thread.
#include <sys/mman.h>

#include <csignal>

#include "format/wire/fault_area.hpp"
#include "format/wire/link.hpp"
#include "tests/programs/rogue/fake_agent.hpp"
#include "tests/scenario/outside/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

using Threadless = Observed;
INSTANTIATE_TEST_SUITE_P(, Threadless,
                         ::testing::Values(Privilege::kKernel, Privilege::kUser,
                                           Privilege::kNoPerf),
                         NameOfPrivilege);

TEST_P(Threadless, TheStreamOutlivesTheSocketAndEndsWithTheProcess) {
  Start();
  const std::string level = GetParam() == Privilege::kKernel ? "passive" : "sampling";
  EXPECT_EQ(Listed("level"), level);
  EXPECT_THAT(MustRun({"ls"}), HasSubstr(level));
  double counted = Spend("spend 200");
  // That is after a full agent that had hung up would have been given up.
  WaitUntil("three seconds are recorded",
            [&] { return Dump({pid_}).OfType("tailfin.ProcessUsage").size() >= 2; });
  counted += Spend("threads 5 40");
  EXPECT_EQ(Listed("state"), "running");
  EXPECT_EQ(std::exchange(run_, nullptr)->Finish().status, 0);
  EXPECT_EQ(Listed("state"), "exited");
  const Recording recording = Dump({pid_});
  EXPECT_THAT(SampledMillis(recording, "Spend"), IsAbout(counted));
  EXPECT_THAT(SampledMillis(recording, "SpendElsewhere"), IsAbout(200));
  EXPECT_EQ(recording.OfType("tailfin.ProcessEnd").size(), 1);
}

TEST_P(Threadless, TheDaemonAnswersSetAndForksInheritThat) {
  Start();
  MustRun({"set", pid_, "--cpu", "40ms", "--trigger", "rss > 1k"});
  WaitUntil("the trigger fires",
            [&] { return MustRun({"ls"}).find("SNAPSHOT") != std::string::npos; });
  MustRun({"set", pid_, "--trigger", "off"});
  const double counted = Spend("spend 400") + Spend("forks 1 400");
  const Recording recording = Dump({"--all"});
  EXPECT_NEAR(SampledMillis(recording, "Spend"), counted, 120);
  // With the default interval there would be 80.
  EXPECT_LT(recording.OfType("jdk.ExecutionSample").size(), 40);
}

TEST_P(Threadless, NothingIsSampledBetweenDetachAndAttach) {
  Start();
  MustRun({"detach", pid_});
  EXPECT_EQ(Listed("state"), "detached");
  Spend("threads 1 200");
  MustRun({"attach", pid_});
  const double counted = Spend("spend 300");
  const Recording recording = Dump({"--all"});
  EXPECT_EQ(SampledMillis(recording, "SpendElsewhere"), 0);
  EXPECT_THAT(SampledMillis(recording), IsAbout(counted));
}

TEST_P(Threadless, AHigherLevelTakesOverWithNoSampleTwice) {
  Start();
  double counted = Spend("spend 300");
  MustRun({"set", pid_, "--alloc", "1m"});
  EXPECT_EQ(Listed("level"), "full");
  counted += Spend("spend 300");
  EXPECT_THAT(SampledMillis(Dump({pid_}), "Spend"), IsAbout(counted));
}

TEST_P(Threadless, AnExecEndsTheStream) {
  Start();
  run_->Ask("exec " + static_spender_);
  WaitUntil("the next program is recorded", [&] { return Listed("name") == "spender_static"; });
  EXPECT_EQ(Listed("level"), "outside");
  const double counted = Spend("spend 300");
  EXPECT_THAT(SampledMillis(Dump({pid_})), IsAbout(counted));
}

TEST_P(Threadless, TheDaemonTakesOverWhenTheAgentStepsBack) {
  Start();
  const double before = Spend("spend 200");
  Spend("sandbox");
  if (GetParam() != Privilege::kKernel) {
    WaitUntil("the daemon has heard",
              [&] { return AllNotices(Dump({pid_})).find("sandbox") != std::string::npos; });
  }
  const double after = Spend("threads 1 300");
  const Recording recording = Dump({pid_});
  EXPECT_THAT(SampledMillis(recording), IsAbout(before + after));
  const bool is_denied = GetParam() == Privilege::kNoPerf;
  EXPECT_THAT(SampledMillis(recording, is_denied ? "[not sampled]" : "SpendElsewhere"),
              IsAbout(after));
  EXPECT_EQ(AllNotices(recording).find("perf_event_open") != std::string::npos, is_denied);
}

TEST_P(Threadless, ACrashHasItsStackInTheProcessAndInItsFork) {
  const Recording recording = Run({}, {spender_, "crash-in-fork", "crash"});
  EXPECT_EQ(last_run_.status, 128 + SIGSEGV);
  const std::vector<Event> faults = recording.OfType("tailfin.FatalSignal");
  ASSERT_EQ(faults.size(), 2);
  EXPECT_NE(faults[0].pid, faults[1].pid);
  for (const Event& fault : faults) {
    EXPECT_EQ(fault.fields.at("name"), "SIGSEGV");
    EXPECT_EQ(fault.stack.at(0), "Crash");
    EXPECT_TRUE(fault.HasFrame("main")) << fault;
  }
  EXPECT_THAT(MustRun({"ls"}), HasSubstr("killed by SIGSEGV"));
}

TEST_P(Threadless, AFaultAreaThatIsNoneIsRefused) {
  const Descriptor unsealed(memfd_create("area", MFD_CLOEXEC));
  ASSERT_EQ(ftruncate(unsealed.get(), sizeof(wire::FaultArea)), 0);
  const Descriptor empty(memfd_create("area", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  ASSERT_EQ(fcntl(empty.get(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  for (const int area : {-1, unsealed.get(), empty.get()}) {
    const Descriptor socket = ConnectToDaemon(Path("home"), wire::kAgentSocket);
    ASSERT_TRUE(wire::SendMessage(socket.get(), "passive attached --cpu 10ms", area));
  }
  EXPECT_THAT(MustRun({"daemon", "status", "--json"}), HasSubstr(R"("refused":3)"));
  pid_ = std::to_string(getpid());
  EXPECT_EQ(Listed("state"), "");
}

TEST_P(Threadless, AnAgentOfAnOlderVersionIsAskedToStopAndIsNamed) {
  const FakeAgent agent;
  agent.layout().header().version = wire::kVersion - 1;
  const Descriptor socket = ConnectToDaemon(Path("home"), wire::kAgentSocket);
  ASSERT_TRUE(agent.Hello(socket));
  std::string request;
  WaitUntil("the daemon answers",
            [&] { return !(request = wire::ReceiveMessage(socket.get()).text).empty(); });
  EXPECT_EQ(request, "detach");
  pid_ = std::to_string(getpid());
  EXPECT_EQ(Listed("level"), "outside");
  EXPECT_THAT(MustRun({"daemon", "status"}),
              ::testing::ContainsRegex("Outdated +" + pid_ + ".*restart"));
  EXPECT_THAT(Tailfin({"ls"}).err, ::testing::ContainsRegex(pid_ + ".*restart it"));
}

}  // namespace
}  // namespace tailfin::testing
