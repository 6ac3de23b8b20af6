// Names stay true while classes and JVMs come and go.
#include <fmt/core.h>

#include <random>
#include <set>
#include <thread>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

// Each plug-in runs on a thread of its own name, which shows a name that has gone stale. All of
// the first `plugins` must be there.
void ExpectTruePluginNames(const Recording& recording, int plugins) {
  std::set<std::string> named;
  for (const Event& sample : SamplesOf(recording, "Plugin")) {
    for (const std::string& frame : sample.stack) {
      if (!frame.starts_with("programs.Plugin")) continue;
      EXPECT_THAT(frame, ::testing::StartsWith("programs." + sample.thread));
      named.insert(sample.thread);
    }
  }
  for (int number = 1; number <= plugins; ++number) {
    EXPECT_THAT(named, ::testing::Contains(fmt::format("Plugin{:04}", number)));
  }
}

// On a busy machine a brief thread can miss every tick of the scheduler, and so every timer. Perf
// events, which take over at short intervals, miss none. Without them each plug-in runs for longer.
class JvmLifetime : public JvmTest {
 protected:
  Words PluginOptions() const {
    const bool has_perf = sandbox_.MustRun({"doctor"}).find("perf_event_open") == std::string::npos;
    return has_perf ? Words{} : Words{"-Dplugin.millis=100"};
  }
  void SampleEveryPlugin() const { sandbox_.MustRun({"set", jvm_->pid_text(), "--cpu", "1ms"}); }
};

class JvmCollector : public JvmLifetime, public ::testing::WithParamInterface<std::string> {};

TEST_P(JvmCollector, UnloadsSampledClassesAndTheirNamesStayTrue) {
  const Words options{"-XX:+Use" + GetParam() + "GC"};
  if (RunCommand(Words{JdkTool("java")} + options + Words{"-version"}).status != 0) {
    GTEST_SKIP() << "this JDK lacks the collector";
  }
  const int plugins = Scale("TAILFIN_TEST_PLUGINS", 32);
  StartWithAgent(options + PluginOptions(), {"--rotate", "100ms"});
  SampleEveryPlugin();
  // No chunk is sealed while the daemon first reads libc's debug data, which may outlast the work.
  jvm_->Ask("plugins 8");
  const size_t chunks_before = Dump().chunks.size();
  EXPECT_EQ(jvm_->Ask("plugins " + std::to_string(plugins)), "0") << "loaders are still alive";
  const Recording recording = Dump();
  ExpectTruePluginNames(recording, plugins);
  EXPECT_GE(recording.chunks.size(), chunks_before + 2);
  ExpectQuietEnd();
}

INSTANTIATE_TEST_SUITE_P(, JvmCollector,
                         ::testing::Values("Serial", "Parallel", "G1", "Z", "Shenandoah"),
                         [](const auto& info) { return info.param; });

// Dump has `tailfin verify` check that each chunk defines just what it uses, and once.
TEST_F(JvmLifetime, ChunksStandAloneWhileClassesAreUnloadedAndRetransformed) {
  const int plugins = Scale("TAILFIN_TEST_PLUGINS", 32);
  StartWithAgent(PluginOptions() + Words{"-javaagent:" + BuildPath("tests/programs.jar")},
                 {"--rotate", "10ms"});
  SampleEveryPlugin();
  jvm_->Ask("plugins 8");
  Dump();  // It waits for the daemon's first reading of symbols, during which no chunk is sealed.
  jvm_->Ask("plugins " + std::to_string(plugins));
  jvm_->Ask("dispatch 300");
  EXPECT_GT(std::stoi(jvm_->Ask("rounds 0")), 3);
  const Recording recording = Dump();
  ExpectTruePluginNames(recording, plugins);
  EXPECT_GT(ShareWithFrame(SamplesOf(recording, "dispatch"), "programs.Workloads.dispatch"), 0.7);
  EXPECT_GT(recording.chunks.size(), 10);
  EXPECT_EQ(recording.dropped, 0);
  ExpectQuietEnd();
}

TEST_F(JvmLifetime, AKilledJvmLeavesItsLastSamplesWithNames) {
  std::mt19937 random(1);
  for (int round = 0; round < Scale("TAILFIN_TEST_JVM_KILLS", 3); ++round) {
    StartAndAttach(PluginOptions());
    SampleEveryPlugin();
    jvm_->Ask("sort 60");
    jvm_->WriteLine("churn 0");
    const int finished = static_cast<int>(4 + random() % 12);
    while (std::stoi(jvm_->ReadLine()) < finished) {
    }
    // This picks the moment of the kill, somewhere in the next plug-in or a collection.
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % 15));
    jvm_->Kill();
    const Recording recording = Dump();
    EXPECT_GT(ShareWithFrame(SamplesOf(recording, "sort"), "programs.Workloads.sort"), 0.5);
    ExpectTruePluginNames(recording, finished);
  }
}

TEST_F(JvmLifetime, RunRecordsAJvmThatLivesForAMoment) {
  Child run(Words{BuildPath("bin/tailfin"), "run", "-o", DumpPath(), "--"} + Java({}),
            sandbox_.Environment());
  EXPECT_EQ(run.ReadLine(), "ready");
  run.Ask("spin 100");
  const Outcome outcome = run.Finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out, "");
  const Recording recording = Recording::Load(DumpPath());
  EXPECT_GT(ShareWithFrame(SamplesOf(recording, "spin"), "programs.Workloads.spin"), 0.5);
  EXPECT_EQ(recording.OfType("tailfin.VMInit").size(), 1);
}

// A JVM that is given an agent refuses to do this.
TEST_F(JvmLifetime, RunLetsAJvmArchiveItsClasses) {
  if (JdkVersion() < 17) GTEST_SKIP() << "this JDK has no such option";
  const std::string archive = sandbox_.Path("classes.jsa");
  sandbox_.MustRun(Words{"run", "-o", DumpPath(), "--"} +
                   Java({"-XX:ArchiveClassesAtExit=" + archive}, "Idle"));
  EXPECT_EQ(Recording::Load(DumpPath()).OfType("tailfin.VMInit").size(), 1);
  EXPECT_TRUE(ReadWholeFile(archive).has_value());
}

TEST_F(JvmLifetime, BadAgentOptionsAreReportedAndTheJvmRuns) {
  sandbox_.MustRun({"daemon", "start"});
  Start({"-agentpath:" + AgentPath() + "=cpu=often"}).Ask("spin 200");
  const Recording recording = Dump();
  ASSERT_FALSE(recording.OfType("tailfin.Notice").empty());
  EXPECT_THAT(recording.OfType("tailfin.Notice")[0].fields.at("message"),
              ::testing::HasSubstr("often"));
  EXPECT_FALSE(SamplesOf(recording, "spin").empty());
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
