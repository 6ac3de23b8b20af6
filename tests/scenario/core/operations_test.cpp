// What an operator sees and does: settings, signals, health, metrics and the log.
#include <csignal>
#include <filesystem>

#include "format/tfin/reader.hpp"
#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

class Operations : public Recorder {
 protected:
  void Settings(const std::string& text) const {
    std::filesystem::create_directories(Path("home"));
    ReplaceFile(Path("home/daemon.toml"), text);
  }

  std::string Status() const { return MustRun({"daemon", "status", "--json"}); }

  void WaitFor(const std::string& part, const std::function<std::string()>& whole) const {
    WaitUntil(part, [&] { return whole().find(part) != std::string::npos; });
  }

  std::string Python(const std::string& program, const std::string& path) const {
    const Outcome outcome = RunCommand({"/usr/bin/python3", "-c", program, path});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }
};

TEST_F(Operations, SighupReloadsTheSettingsAndABadFileChangesNothing) {
  Settings(
      "\xEF\xBB\xBF"
      "Budget = \"2GiB\"\r\nMIN_FREE = 0\r\nkeep = '2h'\r\nrotate = '9s'\r\n");
  MustRun({"daemon", "start", "--rotate", "5s"});
  EXPECT_THAT(Status(),
              HasSubstr(R"("budget":2147483648,"keep":7200000000000,"rotate":5000000000,)"));
  EXPECT_THAT(Status(), HasSubstr(R"("minFree":0,)"));
  const pid_t daemon = std::stoi(Status().substr(std::string(R"({"pid":)").size()));
  const auto log = [&] { return ReadWholeFile(Path("home/daemon.log")).value(); };

  Settings("budget = '3M'\nkeep = 'a \"long\" time'\n");
  kill(daemon, SIGHUP);
  WaitFor("the settings stay as they were", log);
  EXPECT_THAT(Status(), HasSubstr(R"("budget":2147483648,)"));

  Settings("budget = '3M'\n");
  kill(daemon, SIGHUP);
  WaitFor(R"("budget":3145728,"keep":86400000000000,)", [&] { return Status(); });
  MustRun({"daemon", "stop"});
  const std::string lines = Python(
      "import json, sys\n"
      "for line in open(sys.argv[1]): print(*list(json.loads(line).values())[1:])",
      Path("home/daemon.log"));
  EXPECT_THAT(lines, HasSubstr("daemon.toml: line 2: keep 'a \"long\" time': "));
  EXPECT_THAT(lines, ::testing::EndsWith("info the daemon has stopped\n"));
}

TEST_F(Operations, ANamedSettingsFileThatHasGoneChangesNothing) {
  ReplaceFile(Path("named.toml"), "budget = '4G'\n");
  StartDaemon({"--settings", Path("named.toml"), "--background"});
  std::filesystem::remove(Path("named.toml"));
  daemon_->Signal(SIGHUP);
  WaitFor("the settings stay as they were",
          [&] { return ReadWholeFile(Path("home/daemon.log")).value_or(""); });
  EXPECT_THAT(Status(), HasSubstr(R"("budget":4294967296,)"));
}

TEST_F(Operations, AMisspelledSettingKeepsTheDaemonFromStarting) {
  Settings("\nbugdet = '2G'\n");
  const Outcome outcome = RunCommand({BuildPath("bin/tailfind")}, Environment());
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("line 2: bugdet '2G': the daemon has no such setting"));
}

TEST_F(Operations, ASectionOrMetricsWithoutAFileIsNamedAsTheMistake) {
  Settings("[daemon]\nbudget = '2G'\n");
  EXPECT_THAT(Tailfin({"daemon", "start"}).err, HasSubstr("no [sections]"));
  Settings("metrics = true\n");
  EXPECT_THAT(Tailfin({"daemon", "start"}).err, HasSubstr("line 1: metrics: name a file"));
}

TEST_F(Operations, MetricsThatCannotBeWrittenLeaveNoDraft) {
  std::filesystem::create_directory(Path("folder"));
  StartDaemon({"--metrics", Path("folder")});
  MustRun({"daemon", "stop"});
  EXPECT_FALSE(std::filesystem::exists(Path("folder.new")));
}

TEST_F(Operations, HealthCountsProcessesEventsAndDropsInStatusAndForPrometheus) {
  StartDaemon({"--metrics", Path("tailfin.prom")});
  const auto emitter = StartEmitter("--buffer 256k");
  StateOf(*emitter);
  daemon_->Stop();
  const int64_t committed = std::stoll(emitter->Ask("ticks 100000"));
  daemon_->Signal(SIGCONT);
  const std::string dropped = std::to_string(100000 - committed);
  ASSERT_EQ(std::to_string(DumpNumbers({emitter->pid_text()}).dropped), dropped);
  ASSERT_NE(dropped, "0");
  const std::string status = Status();
  EXPECT_THAT(status, HasSubstr(R"("processes":1,)"));
  EXPECT_THAT(status, HasSubstr(R"("dropped":)" + dropped + ','));
  EXPECT_GE(std::stoll(status.substr(status.find(R"("events":)") + 9)), committed);

  daemon_->Signal(SIGHUP);
  WaitFor("} " + dropped + '\n', [&] { return ReadWholeFile(Path("tailfin.prom")).value_or(""); });
  const std::string samples = Python(
      "import sys\n"
      "from prometheus_client.parser import text_string_to_metric_families as parse\n"
      "for family in parse(open(sys.argv[1]).read()):\n"
      "  for sample in family.samples: print(family.type, sample.name, int(sample.value))",
      Path("tailfin.prom"));
  EXPECT_THAT(samples, HasSubstr("gauge tailfin_processes 1\n"));
  EXPECT_THAT(samples, HasSubstr("counter tailfin_dropped_events_total " + dropped + '\n'));
  EXPECT_THAT(samples, HasSubstr("gauge tailfin_lag_seconds "));
}

TEST_F(Operations, SigtermSealsEveryChunkAndLeavesNoSocketOrMetrics) {
  StartDaemon({"--metrics", Path("tailfin.prom")});
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 1000");
  daemon_->Signal(SIGTERM);
  EXPECT_EQ(std::exchange(daemon_, nullptr)->Finish().status, 0);
  size_t events = 0;
  for (const std::string& chunk : ChunkFiles()) {
    EXPECT_TRUE(tfin::ReadTotals(File::Open(chunk))) << chunk;
    events += Recording::Load(chunk).OfType("app.Tick").size();
  }
  EXPECT_EQ(events, 1000);
  for (const char* name : {"home/agent.sock", "home/control.sock", "tailfin.prom"}) {
    EXPECT_FALSE(std::filesystem::exists(Path(name))) << name;
  }
  EXPECT_EQ(emitter->Ask("ticks 5"), "5");
  StartDaemon();
  EXPECT_TRUE(CountsFromZero(DumpNumbers({emitter->pid_text()}).by_thread.at("emitter")));
}

}  // namespace
}  // namespace tailfin::testing
