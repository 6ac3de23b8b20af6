// Locks, the events that are always on, and the JVM's own events. See Runtimes.java.

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
using model::kMillisecond;

constexpr int64_t kMiB = 1 << 20;
constexpr const char* kWait = "jdk.JavaMonitorEnter";

class JvmRuntime : public JvmTest {
 protected:
  void StartProgram(const Words& options, const Words& arguments = {},
                    const Words& environment = {}) {
    jvm_ = std::make_unique<Child>(
        Java(Words{"-Djava.io.tmpdir=" + sandbox_.Path("")} + options, "Runtimes") + arguments,
        sandbox_.Environment() + environment);
    ASSERT_EQ(jvm_->ReadLine(), "ready");
  }
  void Launch(const std::string& settings, const Words& options = {}) {
    sandbox_.MustRun({"daemon", "start"});
    StartProgram(options + Words{"-agentpath:" + AgentPath() + '=' + settings});
  }
  void Command(const std::string& verb, const Words& options = {}) {
    sandbox_.MustRun(Words{verb, jvm_->pid_text()} + options);
  }
  int64_t Ask(const std::string& command) { return std::stoll(jvm_->Ask(command)); }

  // Dumps until there are that many events of the type.
  Recording DumpWith(const std::string& type, size_t count = 1) {
    Recording recording;
    WaitUntil(type + " is recorded", [&] {
      recording = Dump();
      if (recording.OfType(type).size() >= count) return true;
      usleep(200'000);
      return false;
    });
    return recording;
  }
};

TEST_F(JvmRuntime, RecordsEachKindOfLockAfterAttach) {
  StartProgram({"-Xcheck:jni"});
  Command("attach", {"--lock", "10ms"});
  const std::map<std::string, std::string> classes{
      {"monitor", "programs.Runtimes$Ledger"},
      {"array", "[B"},
      {"reentrant", "java.util.concurrent.locks.ReentrantLock$NonfairSync"},
      {"stamped", "java.util.concurrent.locks.StampedLock"}};
  std::map<std::string, int64_t> waited;
  for (const auto& [kind, name] : classes) waited[kind] = Ask(kind + " 40");
  Ask("latch 40");
  const Events waits = Dump().OfType(kWait);
  for (const auto& [kind, name] : classes) {
    const Events own = Where(Where(waits, "thread", kind), "monitorClass", name);
    ASSERT_THAT(own, SizeIs(1)) << kind;
    EXPECT_GE(own[0].duration, 10 * kMillisecond);
    EXPECT_LE(own[0].duration, waited[kind] * 101 / 100);
    EXPECT_TRUE(own[0].HasFrame("programs.Runtimes.with*")) << own[0];
  }
  EXPECT_EQ(ShareWithFrame(waits, "*CountDownLatch*"), 0);

  const auto count_after = [&](const std::string& threshold) {
    Command("set", {"--lock", threshold});
    for (const char* command : {"monitor 20", "reentrant 20"}) Ask(command);
    const Events all = Dump().OfType(kWait);
    return Where(all, "thread", "monitor").size() + Where(all, "thread", "reentrant").size();
  };
  EXPECT_EQ(count_after("off"), 2);
  EXPECT_EQ(count_after("1h"), 2);
  EXPECT_GE(count_after("1ms"), 4);
  ExpectQuietEnd();
}

TEST_F(JvmRuntime, ASettingThatMeetsAFullHeapAppliesOnceThereIsRoom) {
  Launch("cpu=off", {"-XX:+UseSerialGC", "-Xmx8m"});
  Ask("fill 0");
  const Outcome outcome = sandbox_.Tailfin({"set", jvm_->pid_text(), "--lock", "1ms"});
  EXPECT_THAT(outcome.err, HasSubstr("heap is full"));
  Ask("");
  WaitUntil("a wait is recorded", [&] {
    Ask("monitor 200");
    return !Where(Dump().OfType(kWait), "thread", "monitor").empty();
  });
}

TEST_F(JvmRuntime, ListsALeakUnderAConcurrentCollectorThatFreesNothing) {
  if (JdkVersion() < 17) GTEST_SKIP() << "ZGC is experimental";
  Launch("leaks", {"-XX:+UseZGC"});
  Ask("keep 16");
  for (int cycle = 0; cycle < 6; ++cycle) Ask("keep 0");
  int64_t bytes = 0;
  for (const Event& object : Dump().OfType("jdk.OldObjectSample")) bytes += object.Number("weight");
  EXPECT_GT(bytes, 4 << 20);
}

TEST_F(JvmRuntime, PlantedLockComesFirstAndTheJdkShowsIt) {
  Launch("lock=1ms");
  for (const char* command : {"reentrant 5", "monitor 1000", "array 5", "keep 1"}) Ask(command);
  // Before JDK 24 each would keep a carrier to itself.
  if (JdkVersion() >= 24) Ask("virtual 20");
  Events waits = Dump().OfType(kWait);
  ExpectQuietEnd();
  if (JdkVersion() >= 24) {
    EXPECT_GE(Where(waits, "monitorClass", "programs.Runtimes$Ledger").size(), 21);
  }
  const std::string first = sandbox_.MustRun({"view", "locks", DumpPath(), "--limit", "1"});
  EXPECT_THAT(first, AllOf(HasSubstr("Runtimes$Ledger"), HasSubstr("Runtimes.withMonitor")));
  EXPECT_THAT(sandbox_.MustRun({"view", "locks", DumpPath()}), HasSubstr("NonfairSync"));
  if (JdkVersion() < 21) return;
  const std::string path = Convert(".jfr");
  EXPECT_THAT(Jfr({"view", "--width", "200", "contention-by-site", path}),
              HasSubstr("programs.Runtimes.withMonitor"));
  EXPECT_THAT(Jfr({"view", "gc-pauses", path}), ContainsRegex("Number of Pauses: [1-9]"));
}

TEST_F(JvmRuntime, TheFirstProbeUnderAgentpathSparesOtherCompiledCode) {
  if (JdkVersion() < 17) GTEST_SKIP() << "the JVM does not log what it discards";
  const std::string log = sandbox_.Path("discarded.log");
  Launch("cpu=off", {"-Xlog:redefine+class+nmethod=debug:file=" + log});
  Command("set", {"--trace", "Runtimes.withMonitor"});
  ExpectQuietEnd();
  EXPECT_THAT(ReadWholeFile(log).value(),
              AllOf(HasSubstr("dependent nmethods"), Not(HasSubstr("all nmethods"))));
}

class JvmPauses : public JvmRuntime, public WithParamInterface<const char*> {};

TEST_P(JvmPauses, CountsPausesAndHeapAsTheJvmDoes) {
  const std::map<std::string, std::pair<std::string, std::string>> names{
      {"G1", {"G1New", "G1Full"}},
      {"Parallel", {"ParallelScavenge", "ParallelOld"}},
      {"Serial", {"DefNew", "SerialOld"}}};
  Launch("cpu=off", {std::string("-XX:+Use") + GetParam() + "GC", "-Xms256m", "-Xmn32m"});
  const int64_t collections = Ask("garbage 100");
  const Recording young = Dump();
  const Events pauses = young.OfType("jdk.GCPhasePause");
  ASSERT_GE(collections, 2);
  ASSERT_EQ(std::ssize(pauses), collections);
  const Events summaries = Where(young.OfType("jdk.GCHeapSummary"), "gcId", "1");
  const Event before = Where(summaries, "when", "Before GC").at(0);
  const Event after = Where(summaries, "when", "After GC").at(0);
  EXPECT_GT(before.Number("heapUsed"), after.Number("heapUsed") + 16 * kMiB);
  EXPECT_NEAR(after.Number("heapCommitted"), 256 * kMiB, 16 * kMiB);
  const Event first = young.OfType("jdk.GarbageCollection").at(0);
  EXPECT_EQ(first.fields.at("name"), names.at(GetParam()).first);
  EXPECT_THAT(first.fields.at("cause"), AnyOf("Allocation Failure", "G1 Evacuation Pause"));
  EXPECT_GT(first.Number("sumOfPauses"), 0);
  ASSERT_EQ(std::ssize(young.OfType("jdk.YoungGarbageCollection")), collections);
  EXPECT_THAT(young.OfType("jdk.YoungGarbageCollection")[0].Number("tenuringThreshold"),
              AllOf(Ge(1), Le(15)));
  // The view wants the type of old collections too, of which there has been none.
  if (JdkVersion() >= 21 && GetParam() == std::string("G1")) {
    EXPECT_THAT(Jfr({"view", "--width", "200", "gc", Convert(".jfr")}),
                ContainsRegex(" 1 Young Garbage Collection +[0-9.]+ MB +[0-9.]+ [kM]B"));
  }

  const int64_t used = Ask("keep 20");
  const Recording full = Dump();
  // The Parallel collector may begin with a young collection.
  const Events forced = Where(full.OfType("jdk.GarbageCollection"), "cause", "System.gc()");
  ASSERT_THAT(forced, Not(IsEmpty()));
  const Event last = std::ranges::max(forced, {}, &Event::start);
  EXPECT_EQ(last.fields.at("name"), names.at(GetParam()).second);
  EXPECT_THAT(Where(full.OfType("jdk.OldGarbageCollection"), "gcId", last.fields.at("gcId")),
              SizeIs(1));
  const Events around = Where(full.OfType("jdk.GCHeapSummary"), "gcId", last.fields.at("gcId"));
  EXPECT_NEAR(Where(around, "when", "After GC").at(0).Number("heapUsed"), used, 4 * kMiB);
  ExpectQuietEnd();
}

INSTANTIATE_TEST_SUITE_P(, JvmPauses, Values("G1", "Parallel", "Serial"));

TEST_F(JvmRuntime, AlwaysRecordsThreadsTotalsFlagsAndExhaustion) {
  StartProgram({"-XX:MaxInlineLevel=7", "-XX:-OmitStackTraceInFastThrow", "-XX:ErrorFile=hush"});
  Command("attach");
  Ask("monitor 1");
  EXPECT_EQ(jvm_->Ask("exhaust 0"), "1");
  const int64_t classes = Ask("classes 0");
  ExpectQuietEnd();
  const Recording recording = Dump();

  EXPECT_THAT(recording.OfType(kWait), IsEmpty());
  const Event start = Where(recording.OfType("jdk.ThreadStart"), "thread", "monitor").at(0);
  const Event end = Where(recording.OfType("jdk.ThreadEnd"), "thread", "monitor").at(0);
  EXPECT_LT(start.start, end.start);
  const Event error = recording.OfType("jdk.JavaErrorThrow").at(0);
  EXPECT_EQ(error.fields.at("thrownClass"), "java.lang.OutOfMemoryError");
  EXPECT_EQ(error.fields.at("message"), "Java heap space");
  EXPECT_EQ(error.stack.at(0), "programs.Runtimes.exhaust");

  const auto latest = [&](const std::string& type) {
    const Events events = recording.OfType(type);
    return events.empty() ? Event() : std::ranges::max(events, {}, &Event::start);
  };
  EXPECT_NEAR(latest("jdk.ClassLoadingStatistics").Number("loadedClassCount"), classes, 30);
  EXPECT_GT(latest("jdk.CompilerStatistics").Number("compileCount"), 0);
  const Event level = Where(recording.OfType("jdk.LongFlag"), "name", "MaxInlineLevel").at(0);
  EXPECT_EQ(level.Number("value"), 7);
  EXPECT_EQ(level.fields.at("origin"), "Command line");
  EXPECT_EQ(Where(recording.OfType("jdk.BooleanFlag"), "name", "OmitStackTraceInFastThrow")
                .at(0)
                .Number("value"),
            0);
  EXPECT_EQ(ReadWholeFile(Convert(".jsonl")).value().find("hush"), std::string::npos);
}

class JvmOwnEvents : public JvmRuntime {
 protected:
  void SetUp() override {
    if (JdkVersion() < 17) GTEST_SKIP() << "--jdk-events needs JDK 17";
  }

  // It turns on every event that tells a secret.
  std::string NosySettings() const {
    std::string text = R"(<configuration version="2.0" label="Nosy">)";
    for (const char* type :
         {"InitialEnvironmentVariable", "InitialSystemProperty", "SystemProcess", "StringFlag",
          "JVMInformation", "NativeAgent", "ThreadSleep", "JavaMonitorEnter", "ThreadStart"}) {
      text += std::string("<event name=\"jdk.") + type +
              R"("><setting name="enabled">true</setting><setting name="stackTrace">true</setting>)"
              R"(<setting name="period">everyChunk</setting></event>)";
    }
    const std::string path = sandbox_.Path("my settings.jfc");
    ReplaceFile(path, text + "</configuration>");
    return path;
  }

  void StartWithSecrets(const Words& options) {
    StartProgram(options + Words{"-Dpassword=hush-property", "-XX:ErrorFile=hush-flag"},
                 {"hush-argument"}, {"TOKEN=hush-variable"});
  }

  // Neither format is compressed, and between them they have every constant and field.
  void ExpectNoSecrets() {
    for (const char* extension : {".jfr", ".jsonl"}) {
      const std::string bytes = ReadWholeFile(Convert(extension)).value();
      EXPECT_NE(bytes.find("Server VM"), std::string::npos);
      EXPECT_EQ(bytes.find("hush-"), std::string::npos) << extension;
    }
  }

  std::string Jcmd(const Words& arguments) {
    return RunCommand(Words{JdkTool("jcmd"), jvm_->pid_text()} + arguments).out;
  }
};

TEST_F(JvmOwnEvents, JoinTheAgentsOnceAndWithoutSecrets) {
  StartWithSecrets({"-XX:+UseSerialGC", "-Xms256m", "-Xmn16m"});
  const Outcome refusal = sandbox_.Tailfin({"attach", jvm_->pid_text(), "--jdk-events", "no.jfc"});
  EXPECT_EQ(refusal.status, 3);
  EXPECT_THAT(refusal.err, HasSubstr("no.jfc"));
  Command("attach", {"--lock", "10ms"});
  const int64_t collected_before = Ask("garbage 0");
  const model::Nanos counted_from = model::Now();
  Ask("garbage 40");
  Command("set", {"--jdk-events", NosySettings()});
  // Somebody else's recording rotates the chunk, and asks for the secrets.
  EXPECT_THAT(Jcmd({"JFR.start", "name=theirs", "settings=\"" + NosySettings() + '"'}),
              HasSubstr("Started"));
  Ask("garbage 40");
  Ask("monitor 30");
  const int64_t nap_start = Ask("nap 30") * kMillisecond;
  const model::Nanos nap_end = model::Now();
  DumpWith("jdk.ThreadSleep");
  Command("set", {"--jdk-events", "off"});
  const int64_t collections = Ask("garbage 40") - collected_before;
  const Recording recording = Dump();

  Events pauses = recording.OfType("jdk.GarbageCollection");
  std::erase_if(pauses, [&](const Event& pause) { return pause.start < counted_from; });
  EXPECT_EQ(std::ssize(pauses), collections);
  for (const Event& pause : pauses) {
    EXPECT_THAT(Where(pauses, "gcId", pause.fields.at("gcId")), SizeIs(1));
  }
  EXPECT_GT(Share(recording.OfType("jdk.GCHeapSummary"),
                  [](const Event& event) { return event.fields.contains("heapSpace"); }),
            0);
  EXPECT_THAT(Where(recording.OfType(kWait), "thread", "monitor"), SizeIs(1));
  EXPECT_THAT(Where(recording.OfType("jdk.ThreadStart"), "thread", "monitor"), SizeIs(1));
  const Events naps = Where(recording.OfType("jdk.ThreadSleep"), "thread", "main");
  ASSERT_THAT(naps, SizeIs(1));
  EXPECT_TRUE(naps[0].HasFrame("programs.Runtimes.obey"));
  EXPECT_GE(naps[0].start, nap_start - 5 * kMillisecond);
  EXPECT_LE(naps[0].start + naps[0].duration, nap_end + 5 * kMillisecond);
  EXPECT_THAT(recording.OfType("jdk.DataLoss"), IsEmpty());
  ExpectNoSecrets();
  EXPECT_THAT(Jcmd({"JFR.check"}), AllOf(HasSubstr("theirs"), Not(HasSubstr("tailfin"))));
  ExpectQuietEnd();
}

TEST_F(JvmOwnEvents, AreTheWayInWhenAgentsAreDisabled) {
  StartWithSecrets({"-XX:-EnableDynamicAgentLoading"});
  EXPECT_THAT(sandbox_.Tailfin({"attach", jvm_->pid_text()}).err, HasSubstr("--jdk-events"));
  Command("attach", {"--jdk-events"});
  Ask("monitor 60");
  WaitUntil("JFR has flushed", [&] {
    return sandbox_.Tailfin({"dump", jvm_->pid_text(), "-o", DumpPath()}).status == 0;
  });
  WaitUntil("JFR has a sample", [&] {
    Ask("garbage 300");
    usleep(300'000);
    return ShareWithFrame(SamplesOf(Dump(), "main"), "programs.Runtimes.obey") > 0;
  });
  Ask("nap 30");
  Command("detach");
  const Recording recording = Dump();
  EXPECT_THAT(Where(recording.OfType(kWait), "thread", "monitor"), SizeIs(1));
  EXPECT_THAT(Where(recording.OfType("jdk.ThreadSleep"), "thread", "main"), SizeIs(1));
  ExpectNoSecrets();
  EXPECT_THAT(Jcmd({"JFR.check"}), HasSubstr("No available recordings"));
  ExpectQuietEnd();
}

TEST_F(JvmOwnEvents, OutliveTheDaemonAndMarkWhatAKillTakes) {
  Launch("jdk-events");
  Ask("nap 30");
  DumpWith("jdk.ThreadSleep");
  sandbox_.MustRun({"daemon", "stop"});
  Ask("nap 30");
  DumpWith("jdk.ThreadSleep", 2);
  jvm_->Kill();
  const Recording recording = Dump();
  EXPECT_THAT(recording.OfType("jdk.ThreadSleep"), SizeIs(2));
  EXPECT_THAT(Where(recording.OfType("jdk.DataLoss"), "cause",
                    "the JVM had not flushed its last JFR events"),
              SizeIs(1));
}

TEST_F(JvmOwnEvents, AreWholeForAProgramThatEndsAtOnce) {
  const Outcome outcome =
      sandbox_.Tailfin(Words{"run", "--jdk-events", "profile", "-o", DumpPath(), "--"} +
                       Java({"-Djava.io.tmpdir=" + sandbox_.Path("")}, "Runtimes"));
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "ready\n");
  const Recording recording = Recording::Load(DumpPath());
  EXPECT_THAT(recording.OfType("jdk.Shutdown"), SizeIs(1));
  EXPECT_THAT(recording.OfType("jdk.DataLoss"), IsEmpty());
  const std::string summary = Jfr({"summary", Convert(".jfr")});
  EXPECT_THAT(summary, AllOf(HasSubstr("jdk.Shutdown"), HasSubstr("tailfin.VMInit")));
}

}  // namespace
}  // namespace tailfin::testing
