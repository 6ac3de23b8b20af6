// The C and C++ API in a linked program, from many threads and from signal handlers.
#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using Api = Recorder;
using ::testing::HasSubstr;

TEST_F(Api, EveryKindOfFieldComesBackAsItWasEmitted) {
  StartDaemon();
  const auto emitter = StartEmitter();
  const model::Nanos before = model::Now();
  EXPECT_EQ(emitter->Ask("kinds 5"), "1");
  const model::Nanos after = model::Now();
  const std::string file = DumpToFile({emitter->pid_text()});
  EXPECT_THAT(MustRun({"print", file, "--json", "--events", "app.Kinds"}),
              HasSubstr(R"("thread":"emitter","fields":{"yes":true,"tiny":-8,"bits":5,)"
                        R"("unsigned32":4000000000,"lowest":-9223372036854775808,)"
                        R"("highest":18446744073709551615,"single":0.5,"real":-2.25,"colour":200,)"
                        R"("owned":"a\u0000b","null":null,"array":"xyz","empty":""})"));
  const Event scope = Recording::Load(file).OfType("kinds").at(0);
  EXPECT_GE(scope.duration, 5 * model::kMillisecond);
  EXPECT_GE(scope.start, before);
  EXPECT_LE(scope.start + scope.duration, after);
  EXPECT_EQ(Recording::Load(file).OfType("EmitKinds").size(), 1) << "a scope named by __func__";
}

TEST_F(Api, ACProgramRecordsFromItsFirstLineToItsLast) {
  StartDaemon();
  const Outcome outcome = RunCommand({BuildPath("programs/c_emitter")}, Environment());
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out + outcome.err, "");
  const Recording recording = Dump({"--all"});
  const std::map<std::string, std::string> fields = recording.OfType("c.Request").at(0).fields;
  EXPECT_EQ(fields.at("id"), "-7");
  EXPECT_EQ(fields.at("path"), "/index");
  EXPECT_EQ(recording.dropped, 1);
  EXPECT_EQ(recording.OfType("jdk.DataLoss").at(0).fields.at("cause"), "event too large");
  EXPECT_EQ(recording.chunks.at(0).process.name, "c_emitter");
}

TEST_F(Api, ASignalHandlerMayEmitInTheMiddleOfAnotherEvent) {
  StartDaemon({"--rotate", "10ms"});
  const auto emitter = StartEmitter();
  const std::string committed = emitter->Ask("signals 300");
  const std::string summary = MustRun({"summary", "--json", DumpToFile({emitter->pid_text()})});
  const auto count = [&](const std::string& type) {
    return std::stoll(summary.substr(summary.find('"' + type + '"') + type.size() + 3));
  };
  EXPECT_GT(count("app.Empty"), 1);
  EXPECT_EQ(count("app.Empty") + count("app.Tick"), std::stoll(committed));
}

int64_t ResidentKiB(const Child& process) {
  const std::string status = ReadWholeFile("/proc/" + process.pid_text() + "/status").value();
  return std::stoll(status.substr(status.find("VmRSS:") + 6));
}

TEST_F(Api, ShortThreadsKeepTheirNamesAndReuseMemoryWithFewDescriptors) {
  StartDaemon();
  const int threads = Scale("TAILFIN_TEST_SHORT_THREADS", kIsSanitized ? 2000 : 100000);
  const auto emitter = StartEmitter("--cpu 10ms --on-full wait --buffer 2M",
                                    {"sh", "-c", R"(ulimit -n 256 && exec "$0")"});
  EXPECT_EQ(emitter->Ask("short " + std::to_string(threads)), std::to_string(threads));
  // Without reuse, their blocks and slots would take 80 MiB.
  EXPECT_TRUE(kIsSanitized || ResidentKiB(*emitter) < 16 << 10) << ResidentKiB(*emitter);
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.distinct_threads, threads);
  // A sample can come before a thread has named itself, and it must not fix the name.
  for (const auto& [name, kept] : numbers.by_thread) {
    ASSERT_EQ(kept.size(), 1) << name;
    ASSERT_EQ(name, "short-" + std::to_string(kept[0]));
  }
}

TEST_F(Api, TenThousandQuietThreadsLeaveTheBufferToAHotOne) {
  StartDaemon();
  const std::string threads = kIsSanitized ? "200" : "10000";
  const auto emitter = StartEmitter();
  // With the daemon stopped, nothing depends on how soon it gets the processor.
  daemon_->Stop();
  EXPECT_EQ(emitter->Ask("parked " + threads), threads);
  EXPECT_EQ(emitter->Ask("ticks 400000"), "400000");
  daemon_->Signal(SIGCONT);
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).dropped, 0);
  // The quiet threads' blocks are taken back, so now more than their leavings fit.
  MustRun({"daemon", "start", "--rotate", "10ms"});
  WaitUntil("the chunk is rotated", [&] {
    emitter->Ask("ticks 1");
    return DumpNumbers({emitter->pid_text(), "--last", "1h"}).chunks > 2;
  });
  daemon_->Stop();
  EXPECT_EQ(emitter->Ask("ticks 650000"), "650000");
}

TEST_F(Api, SettingsSwitchTypesAndDetachingSwitchesAll) {
  StartDaemon();
  const auto emitter = StartEmitter("--EVENTS='!app.Tick'\r");
  const std::string pid = emitter->pid_text();
  EXPECT_EQ(emitter->Ask("ticks 1") + emitter->Ask("kinds 0"), "01");
  MustRun({"set", pid, "--events", "app.T*, kinds"});
  EXPECT_EQ(emitter->Ask("ticks 1") + emitter->Ask("kinds 0"), "10");
  MustRun({"detach", pid});
  EXPECT_EQ(StateOf(*emitter), "detached");
  EXPECT_EQ(emitter->Ask("ticks 1"), "0");
  MustRun({"attach", pid});
  EXPECT_EQ(StateOf(*emitter), "running");
  EXPECT_EQ(emitter->Ask("ticks 1"), "1");
  EXPECT_THAT(DumpNumbers({pid}).by_thread["emitter"], ::testing::ElementsAre(1, 3));
}

TEST_F(Api, WrongSettingsInTheEnvironmentAreReportedInTheRecording) {
  StartDaemon();
  const auto emitter = StartEmitter("--buffer lots");
  EXPECT_EQ(emitter->Ask("ticks 1"), "1");
  EXPECT_THAT(Dump({emitter->pid_text()}).OfType("tailfin.Notice").at(0).fields.at("message"),
              HasSubstr("--buffer 'lots': give a size"));
  EXPECT_EQ(emitter->Finish().err, "");
}

}  // namespace
}  // namespace tailfin::testing
