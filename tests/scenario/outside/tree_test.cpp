// `tailfin run` on programs that have no agent.
#include <filesystem>
#include <set>

#include "format/wire/records.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/scenario/outside/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using WithPerf = Observed;
INSTANTIATE_TEST_SUITE_P(, WithPerf, ::testing::Values(Privilege::kKernel, Privilege::kUser),
                         NameOfPrivilege);
using WithoutPerf = Observed;
INSTANTIATE_TEST_SUITE_P(, WithoutPerf, ::testing::Values(Privilege::kNoPerf), NameOfPrivilege);
using WithKernel = Observed;
INSTANTIATE_TEST_SUITE_P(, WithKernel, ::testing::Values(Privilege::kKernel), NameOfPrivilege);

TEST_P(WithPerf, RunOutsideChangesNothingInTheProcess) {
  const Words show{"sh", "-c", "env | cksum; grep -c tailfin /proc/$$/maps; ls /proc/$$/fd"};
  Run({"--outside"}, show);
  EXPECT_EQ(last_run_.out, RunCommand(Confined(show), Environment()).out);
}

TEST_P(WithPerf, WeightsAddUpOverThreadsForksAndExecs) {
  const Recording recording =
      Run({"--outside"}, {"sh", "-c", R"("$0" 'spend 300' 'threads 3 100'; "$1" 'forks 2 150')",
                          spender_, static_spender_});
  ASSERT_EQ(last_run_.status, 0) << last_run_;
  EXPECT_THAT(SampledMillis(recording), IsAbout(counted_));
  EXPECT_THAT(SampledMillis(recording, "Spend"), IsAbout(900));
  EXPECT_THAT(SampledMillis(recording, "SpendElsewhere"), IsAbout(600));
}

TEST_P(WithPerf, ADeepStackIsWhole) {
  const Recording recording = Run({"--outside"}, {spender_, "descend 2000 400"});
  EXPECT_THAT(SampledMillis(recording, "main"), IsAbout(counted_));
  for (const Event& sample : recording.OfType("jdk.ExecutionSample")) {
    if (!sample.HasFrame("Spend") || sample.truncated) continue;
    EXPECT_EQ(std::ranges::count(sample.stack, "Descend"), 2000);
  }
}

TEST_P(WithPerf, ADeeperStackIsCutAtTheLimitAndSaysSo) {
  const Recording recording = Run({"--outside"}, {spender_, "descend 3000 300"});
  int64_t at_limit = 0;
  for (const Event& sample : recording.OfType("jdk.ExecutionSample")) {
    if (!sample.HasFrame("Spend")) continue;
    EXPECT_TRUE(sample.truncated);
    at_limit += sample.stack.size() >= wire::kMaxFrames ? sample.Number("cpuTime") : 0;
  }
  EXPECT_THAT(static_cast<double>(at_limit) / 1e6, IsAbout(counted_));
}

TEST_P(WithPerf, TheTimeOfShortThreadsIsNotLost) {
  const Recording recording = Run({"--outside"}, {spender_, "threads 300 2"});
  EXPECT_THAT(SampledMillis(recording), IsAbout(counted_));
  // A thread's own clock never fires within its first interval.
  const char* const place = GetParam() == Privilege::kKernel ? "SpendElsewhere" : "[not sampled]";
  EXPECT_GT(SampledMillis(recording, place), 600 * 0.7);
}

TEST_P(WithPerf, TheTimeOfShortProcessesIsNotLost) {
  const Recording recording = Run({"--outside", "--cpu", "4ms"}, {spender_, "forks 300 3"});
  EXPECT_NEAR(SampledMillis(recording), counted_, counted_ / 5);
  if (GetParam() == Privilege::kKernel) {
    EXPECT_NEAR(SampledMillis(recording, "SpendElsewhere"), 900, 200);
  }
}

TEST_P(WithPerf, AProcessWhoseMainThreadHasLeftKeepsItsNames) {
  Child child(Confined({spender_}));
  child.Ask("leave");
  WaitUntil("the main thread has left", [&] {
    return ReadWholeFile("/proc/" + child.pid_text() + "/stat").value().find(") Z") !=
           std::string::npos;
  });
  MustRun({"attach", "--outside", child.pid_text()});
  const double counted = std::stod(child.Ask("spend 300"));
  EXPECT_THAT(SampledMillis(Dump({child.pid_text()}), "Spend"), IsAbout(counted));
}

TEST_P(WithPerf, AStaticProgramIsSampledUnderTheDefaults) {
  Start({}, static_spender_);
  EXPECT_EQ(Listed("level"), "outside");
  const double counted = Spend("spend 300");
  EXPECT_THAT(SampledMillis(Dump({pid_}), "Spend"), IsAbout(counted));
}

TEST_P(WithPerf, A32BitProgramHasItsNames) {
  const Words command{BuildPath("programs/spender_32")};
  if (RunCommand(command + Words{"brief"}).status != 0)
    GTEST_SKIP() << "the kernel runs no 32-bit code";
  const Recording recording = Run({}, command);
  size_t named = 0;
  for (const Event& sample : recording.OfType("jdk.ExecutionSample")) {
    named += sample.stack == Words{"Count", "Work", "Enter"} ? 1 : 0;
  }
  EXPECT_GE(named, 10);
  EXPECT_GT(SampledMillis(recording, "Count"), 0.8 * SampledMillis(recording));
}

TEST_P(WithPerf, SkippedProgramsAreLeftAloneButNotTheirChildren) {
  const Recording recording =
      Run({"--skip", "sh,*_static"},
          {"sh", "-c", R"("$1" 'forks 1 200' >/dev/null; "$0" 'spend 200'; true)", spender_,
           static_spender_});
  EXPECT_THAT(last_run_.err, Not(HasSubstr("not recorded")));
  std::set<std::string> names;
  for (const model::Chunk& chunk : recording.chunks) names.insert(chunk.process.name);
  EXPECT_EQ(names, std::set<std::string>{"spender"});
  EXPECT_THAT(SampledMillis(recording), IsAbout(counted_));
}

TEST_P(WithKernel, AProcessOutsideTheTreeIsNotSampled) {
  Child stranger({spender_});
  stranger.WriteLine("forks 1 400");
  const Recording recording = Run({}, {spender_, "spend 200"});
  EXPECT_THAT(SampledMillis(recording), IsAbout(counted_));
  EXPECT_EQ(SampledMillis(recording, "SpendElsewhere"), 0);
  stranger.Finish();
}

// A clock on a processor would go on, unlike the events of a thread.
TEST_P(WithKernel, AUserGetsNoSampleOfAProgramThatGainsPrivileges) {
  namespace fs = std::filesystem;
  TearDown();
  daemon_ = std::make_unique<Child>(Words{BuildPath("bin/tailfind"), "--system"}, Environment());
  WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  // The build may lie in a folder that only root can enter.
  fs::permissions(Path(""), fs::perms(0755));
  fs::copy_file(BuildPath("bin/tailfin"), Path("tailfin"));
  for (const char* const name : {"plain", "set-id"}) fs::copy_file(static_spender_, Path(name));
  ASSERT_EQ(chown(Path("set-id").c_str(), kBob, kBob), 0);
  fs::permissions(Path("set-id"), fs::perms(04755));

  const Outcome outcome =
      RunCommand(As(kAlice) + Words{Path("tailfin"), "run", "--outside", "sh", "-c",
                                    R"("$0" 'threads 1 300' >/dev/null; "$1" 'spend 300')",
                                    Path("set-id"), Path("plain")},
                 Environment());
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Recording recording = Dump({"--all"});
  EXPECT_THAT(SampledMillis(recording), IsAbout(std::stod(outcome.out)));
  EXPECT_EQ(SampledMillis(recording, "SpendElsewhere"), 0);
  EXPECT_THAT(outcome.err, HasSubstr("gains privileges: set-id"));
}

TEST_P(WithoutPerf, TheTimeOfAProgramWithNoAgentIsCounted) {
  // It begins at once, before `run` has noticed it.
  run_ = std::make_unique<Child>(
      Confined({BuildPath("bin/tailfin"), "run", static_spender_, "spend 300", "serve"}),
      Environment());
  const double counted = std::stod(run_->ReadLine());
  WaitUntil("it is recorded", [&] { return MustRun({"ls"}).find("running") != std::string::npos; });
  const Recording recording = Dump({"--all"});
  EXPECT_NEAR(SampledMillis(recording, "[not sampled]"), counted, 10);
  EXPECT_THAT(AllNotices(recording), HasSubstr("perf_event_open"));
}

TEST_P(WithoutPerf, RunOutsideRefusesBeforeItStartsTheCommand) {
  const Outcome outcome = Tailfin({"run", "--outside", "touch", Path("ran")});
  EXPECT_EQ(outcome.status, 125);
  EXPECT_THAT(outcome.err, HasSubstr("perf_event_open"));
  EXPECT_FALSE(std::filesystem::exists(Path("ran")));
}

}  // namespace
}  // namespace tailfin::testing
