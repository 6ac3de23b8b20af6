// Subclasses of jdk.jfr.Event, in a program that knows nothing of Tailfin.
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <random>
#include <regex>
#include <set>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

class JavaEvents : public JvmTest {
 protected:
  void SetUp() override {
    if (JdkVersion() < 11) GTEST_SKIP() << "the agent leaves the events of JDK 8 alone";
  }

  // The agent's classes are verified too, and every JNI call is checked.
  static Words Checked() {
    return {"-XX:+UnlockDiagnosticVMOptions", "-XX:+BytecodeVerificationLocal", "-Xcheck:jni"};
  }
  void Run(const Words& options = {}) {
    Words command{JdkTool("java"), "-Xmx256m", "-Djava.io.tmpdir=" + sandbox_.Path(""), "-cp",
                  BuildPath("tests/events.jar")};
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    jvm_ = std::make_unique<Child>(command + options + Words{"events.Commands"},
                                   sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
  }
  void RunWithAgent(const std::string& settings = "", const Words& options = {}) {
    sandbox_.Tailfin({"daemon", "start"});
    Run(options + Words{"-agentpath:" + AgentPath() + "=on-full=wait" + settings});
  }
  void Set(const Words& settings) { sandbox_.MustRun(Words{"set", jvm_->pid_text()} + settings); }
  void AttachForEvents() {
    sandbox_.MustRun({"attach", jvm_->pid_text(), "--cpu", "4ms", "--events", "*"});
  }
  void AwaitHooks(const std::string& question) {
    WaitUntil("the hooks are in", [&] { return jvm_->Ask(question) == "true"; });
  }

  // What the JDK's reader finds in a .jfr file.
  std::string List(const std::string& path) {
    jvm_->Ask("list " + path + ' ' + sandbox_.Path("listing"));
    return ReadWholeFile(sandbox_.Path("listing")).value();
  }
  std::string ListCatalogUnderJfr() {
    jvm_->Ask("start");
    jvm_->Ask("catalog");
    jvm_->Ask("stop " + sandbox_.Path("theirs.jfr"));
    // JDK 11 does not hide the frame that passes a method reference on.
    const std::regex hook(JdkVersion() == 11 ? "commitOf:-1 < " : "^$");
    return std::regex_replace(List(sandbox_.Path("theirs.jfr")), hook, "");
  }
  std::string ListOurs() {
    const Recording recording = Dump();
    EXPECT_EQ(recording.dropped, 0);
    EXPECT_THAT(recording.OfType("tailfin.Notice"), IsEmpty());
    return List(Convert(".jfr"));
  }

  std::string ThreadNames() const {
    std::string names;
    for (const auto& task :
         std::filesystem::directory_iterator("/proc/" + jvm_->pid_text() + "/task")) {
      names += ReadWholeFile(task.path() / "comm").value_or("");
    }
    return names;
  }
};

TEST_F(JavaEvents, AreTheSameAsUnderJfr) {
  Run();
  const std::string expected = ListCatalogUnderJfr();
  ASSERT_THAT(expected, HasSubstr(R"(app.Way on main how="by a bound reference" at ways:)"));
  ASSERT_THAT(ThreadNames(), HasSubstr("JFR"));

  RunWithAgent();
  jvm_->Ask("catalog");
  EXPECT_THAT(ThreadNames(), Not(HasSubstr("JFR")));
  EXPECT_EQ(ListOurs(), expected) << "from the start, without JFR";
  ExpectQuietEnd();

  Run(Checked());
  EXPECT_EQ(jvm_->Ask("catalog?"), "false");
  AttachForEvents();
  AwaitHooks("catalog?");
  EXPECT_EQ(ListCatalogUnderJfr(), expected) << "in JFR's file, beside the agent";
  EXPECT_EQ(ListOurs(), expected) << "after an attach, beside JFR";
  ExpectQuietEnd();
}

TEST_F(JavaEvents, TimesAreTrueOnEitherOfJfrsClocks) {
  for (const char* clock : {"-XX:-UseFastUnorderedTimeStamps", "-XX:+UseFastUnorderedTimeStamps"}) {
    // The JVM warns of the second where it does not trust the cycle counter.
    RunWithAgent("", {"-XX:+UnlockExperimentalVMOptions", "-XX:-PrintWarnings", clock});
    jvm_->Ask("catalog");
    const model::Nanos before = model::Now();
    jvm_->Ask("time 10");
    jvm_->Ask("catalog");
    const model::Nanos after = model::Now();
    const Recording recording = Dump();
    Events events = recording.OfType("load.Request");
    const Events slow = recording.OfType("app.Slow");
    ASSERT_THAT(slow, SizeIs(4)) << clock;
    events.push_back(slow.back());
    ASSERT_THAT(events, SizeIs(11));
    EXPECT_GT(events.back().duration, 24 * model::kMillisecond) << clock;
    for (const Event& event : events) {
      EXPECT_GT(event.start, before) << clock;
      EXPECT_LT(event.start + event.duration, after) << clock;
    }
  }
}

TEST_F(JavaEvents, JfrCanUseAStartThatTheAgentStored) {
  RunWithAgent("", {"-XX:+UnlockExperimentalVMOptions", "-XX:-UseFastUnorderedTimeStamps"});
  EXPECT_LT(std::stoi(jvm_->Ask("straddle " + sandbox_.Path("theirs.jfr"))), 20);
}

TEST_F(JavaEvents, CompiledCodeAllocatesNone) {
  if (JdkVersion() < 17) GTEST_SKIP() << "the agent reads each event through JNI";
  RunWithAgent("", {"-Xbatch", "-XX:+UseG1GC"});
  jvm_->Ask("allocation 50000");
  EXPECT_EQ(jvm_->Ask("allocation 50000"), "0");
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", DumpPath()});
  EXPECT_THAT(sandbox_.MustRun({"summary", DumpPath(), "--json"}),
              HasSubstr(R"("load.Request":100000)"));
}

TEST_F(JavaEvents, NoneIsLostToSigkill) {
  std::mt19937 random(std::random_device{}());
  for (int round = Scale("TAILFIN_TEST_JVM_KILLS", 3); round > 0; --round) {
    const std::string path = sandbox_.Path("counts" + std::to_string(round));
    const auto committed = [&](size_t thread) {
      int64_t count = 0;
      memcpy(&count, &ReadWholeFile(path).value().at(thread * sizeof count), sizeof count);
      return count;
    };
    RunWithAgent();
    jvm_->Ask("flood " + path);
    WaitUntil("both threads commit", [&] { return committed(0) > 0 && committed(1) > 0; });
    usleep(random() % 60'000);
    jvm_->Kill();
    const Recording recording = Dump();
    EXPECT_EQ(recording.dropped, 0);
    for (const size_t thread : {0, 1}) {
      const Events events = recording.OfType(thread == 0 ? "load.Request" : "load.TracedRequest");
      // The kill can come between a commit and its count.
      ASSERT_THAT(std::ssize(events) - committed(thread), ::testing::AnyOf(0, 1));
      std::set<int64_t> values;
      for (const Event& event : events) {
        values.insert(event.Number("value"));
        ASSERT_EQ(event.Number("count"), event.Number("value") % 1024);
        ASSERT_THAT(event.fields.at("name"), SizeIs(8));
        ASSERT_EQ(event.HasFrame("events.Traffic.tracedRequest"), thread == 1);
      }
      EXPECT_EQ(values.size(), events.size());
      EXPECT_EQ(*values.rbegin() + 1, std::ssize(events));
    }
  }
}

TEST_F(JavaEvents, FollowTheSettings) {
  RunWithAgent(",events=!*");
  EXPECT_EQ(jvm_->Ask("traffic?"), "false");
  jvm_->Ask("catalog?");
  jvm_->Ask("time 1");
  Set({"--events", "load.*,app.Way,!*.Traced*"});
  AwaitHooks("traffic?");
  AwaitHooks("catalog?");
  for (const char* command : {"time 2", "stacks 2"}) jvm_->Ask(command);
  EXPECT_EQ(jvm_->Ask("off"), "false");
  Set({"--events", "*,app.Off"});
  EXPECT_EQ(jvm_->Ask("off"), "true");
  Set({"--threads", "other"});
  jvm_->Ask("time 4");
  Set({"--threads", "*"});
  sandbox_.MustRun({"detach", jvm_->pid_text()});
  EXPECT_EQ(jvm_->Ask("traffic?"), "false");
  jvm_->Ask("time 8");
  Attach();
  jvm_->Ask("time 16");
  const Recording recording = Dump();
  EXPECT_THAT(recording.OfType("load.Request"), SizeIs(2 + 16));
  EXPECT_THAT(recording.OfType("load.TracedRequest"), IsEmpty());
  EXPECT_THAT(recording.OfType("app.Off"), SizeIs(1));

  sandbox_.MustRun({"trigger", jvm_->pid_text(), "event load.Request", "--after", "0s"});
  jvm_->Ask("time 1");
  WaitUntil("the trigger has fired", [&] {
    return sandbox_.MustRun({"ls", "--json"}).find("load.Request") != std::string::npos;
  });
  ExpectQuietEnd();
}

TEST_F(JavaEvents, CompiledCodeLosesNoneAcrossRotationsAndBesideATrace) {
  sandbox_.MustRun({"daemon", "start", "--rotate", "100ms"});
  RunWithAgent(",trace=events.Traffic.time,java.lang.Tailfin*.commit");
  // No chunk is sealed while the daemon first reads the JVM's symbols, which may outlast the work.
  // A dump waits for that.
  jvm_->Ask("time 30000");
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", DumpPath()});
  for (size_t sent = 30'000; sent < 300'000; sent += 30'000, usleep(30'000)) {
    jvm_->Ask("time 30000");
  }
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", DumpPath()});
  const std::string summary = sandbox_.MustRun({"summary", DumpPath(), "--json"});
  EXPECT_THAT(summary, HasSubstr(R"("load.Request":300000)"));
  EXPECT_THAT(summary, HasSubstr(R"("jdk.MethodTrace":10)"));
  EXPECT_THAT(summary, HasSubstr(R"("dropped":0)"));
  EXPECT_THAT(summary, Not(HasSubstr(R"("chunks":1,)")));
  ExpectQuietEnd();
}

TEST_F(JavaEvents, BelongToTheirVirtualThreads) {
  if (JdkVersion() < 21) GTEST_SKIP() << "no virtual threads";
  RunWithAgent();
  jvm_->Ask("virtual 500");
  const Events events = Dump().OfType("load.TracedRequest");
  EXPECT_THAT(events, SizeIs(500));
  for (const Event& event : events) {
    ASSERT_EQ(event.thread, event.fields.at("name"));
    ASSERT_GT(event.duration, model::kMillisecond);
    ASSERT_TRUE(event.HasFrame("events.Traffic.lambda$onVirtualThreads*")) << event;
  }
}

TEST_F(JavaEvents, KeepNoLoaderAlive) {
  RunWithAgent();
  EXPECT_EQ(jvm_->Ask("reload 10"), "0");
  EXPECT_THAT(Dump().OfType("load.Request"), SizeIs(10));
  ExpectQuietEnd();
}

// Situation A7. The JVM's log tells what stopped it, whatever the load on the machine; the
// benchmark measures for how long.
TEST_F(JavaEvents, AttachStopsAJvmOfManyClassesOnceAndOnlyIfItHasEvents) {
  const std::string log = sandbox_.Path("log");
  const auto logged = [&](const std::string& pattern) {
    const std::string text = ReadWholeFile(log).value();
    const std::regex regex(pattern);
    Words found;
    for (std::sregex_iterator at(text.begin(), text.end(), regex); at != decltype(at)(); ++at) {
      found.push_back(at->str(1));
    }
    return found;
  };
  // The JVM's own housekeeping has other names.
  const std::string stops =
      R"re((?:Safepoint "|region: )(Redefine\w+|Deopt\w+|Get\w+|Change\w+|Enter\w+|Heap\w+))re";
  Run({"-Xlog:safepoint,redefine+class+load:file=" + log + "::filecount=0",
       "-XX:MetaspaceSize=256m"});
  jvm_->Ask("classes 100000");
  jvm_->Ask("heartbeat");
  jvm_->Ask("load events.Traffic");
  AttachForEvents();
  jvm_->Ask("classes 100");
  EXPECT_THAT(logged(stops), IsEmpty());

  AwaitHooks("traffic?");
  WaitUntil("the stop is in the log", [&] { return !logged(stops).empty(); });
  EXPECT_THAT(logged(stops), ElementsAre("RedefineClasses"));
  EXPECT_THAT(logged(R"(redefined name=([^,]+))"), ElementsAre("events.Traffic"));
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
