#include <fmt/core.h>

#include <filesystem>
#include <set>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;
using ::testing::SizeIs;

constexpr int64_t kMillisecond = 1'000'000;

Events CallsOf(const Recording& recording, const std::string& method) {
  Events calls = recording.OfType("jdk.MethodTrace");
  std::erase_if(calls,
                [&](const Event& call) { return !call.fields.at("method").ends_with(method); });
  return calls;
}

// "METHOD EXCEPTION" for each call, in the order in which they ended.
Words Outcomes(Events calls) {
  std::ranges::stable_sort(calls, {}, [](const Event& call) { return call.start + call.duration; });
  Words outcomes;
  for (Event& call : calls) {
    outcomes.push_back(call.fields["method"] + ' ' +
                       (call.Number("unfinished") != 0 ? "unfinished" : call.fields["thrown"]));
  }
  return outcomes;
}

class JvmTraceTest : public JvmTest {
 protected:
  // The JDK's own classes are verified too, and every JNI call is checked.
  static Words Program(const Words& options = {}) {
    const std::string path = BuildPath("tests/traced.jar") + ':' +
                             BuildPath("share/java/tailfin-context.jar") +
                             ":/usr/share/java/h2.jar";
    Words command{JdkTool("java"),
                  "-Xmx256m",
                  "-XX:+UnlockDiagnosticVMOptions",
                  "-XX:+BytecodeVerificationLocal",
                  "-cp",
                  path};
    // Older JDKs charge the agent's list of classes to each native method that runs meanwhile.
    if (JdkVersion() > 11) command.emplace_back("-Xcheck:jni");
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    return command + options + Words{"traced.Commands"};
  }

  void Run(const Words& options = {}) {
    jvm_ = std::make_unique<Child>(Program(options), sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
  }
  void RunAndAttach(const Words& settings, const Words& options = {}) {
    Run(options);
    sandbox_.MustRun(Words{"attach", jvm_->pid_text(), "--on-full", "wait"} + settings);
  }
  // Gives the warnings.
  std::string Set(const Words& settings) {
    const Outcome outcome = sandbox_.Tailfin(Words{"set", jvm_->pid_text()} + settings);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.err;
  }
  std::string PrintCalls() {
    return sandbox_.MustRun({"print", DumpPath(), "--json", "--events", "jdk.MethodTrace"});
  }
};

TEST_F(JvmTraceTest, CountsEveryCallInterpretedOrCompiledAcrossRotations) {
  sandbox_.MustRun({"daemon", "start", "--rotate", "1s"});
  Run();
  jvm_->Ask("work 1000000");
  sandbox_.MustRun({"attach", jvm_->pid_text(), "--on-full", "wait", "--trace", "Service::work"});
  size_t sent = 0;
  WaitUntil("the chunk has rotated", [&] {
    jvm_->Ask("work 20000");
    sent += 20'000;
    usleep(400'000);
    return Dump().chunks.size() > 1;
  });
  const Recording recording = Dump();
  EXPECT_EQ(CallsOf(recording, "traced.Service.work").size(), sent);
  EXPECT_EQ(recording.dropped, 0);
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, TracesFromTheStartAndClassesThatLoadLater) {
  sandbox_.MustRun({"daemon", "start"});
  Run({"-agentpath:" + AgentPath() + "=trace=traced/Service$Late.*,traced.Commands.main"});
  jvm_->Ask("late");
  EXPECT_THAT(Outcomes(CallsOf(Dump(), "")),
              ElementsAre("traced.Service$Late.greet ", "traced.Commands.main unfinished"));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, RunTracesAndJudgesItsPatternsAtTheEnd) {
  const Outcome outcome = sandbox_.Tailfin(
      Words{"run", "--trace", "Commands.main,Service.wrok", "-o", DumpPath(), "--"} + Program());
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Recording recording = Recording::Load(DumpPath());
  EXPECT_THAT(Outcomes(CallsOf(recording, "")), ElementsAre("traced.Commands.main "));
  Events notices = recording.OfType("tailfin.Notice");
  ASSERT_THAT(notices, SizeIs(1));
  EXPECT_THAT(notices[0].fields["message"], HasSubstr("did you mean traced.Service.work"));
}

TEST_F(JvmTraceTest, ExceptionsEndCallsAndConstructors) {
  RunAndAttach({"--trace", "traced.Service*,!*.check"});
  EXPECT_EQ(jvm_->Ask("recover 1"), "1");
  EXPECT_EQ(jvm_->Ask("construct"), "3");
  EXPECT_THAT(Outcomes(CallsOf(Dump(), "")),
              ElementsAre("traced.Service.fail java.lang.IllegalStateException",
                          "traced.Service.passOn java.lang.IllegalStateException",
                          "traced.Service.recover ", "traced.Service$Base.<init> ",
                          "traced.Service$Derived.<init> ",
                          "traced.Service$Derived.<init> java.lang.IllegalArgumentException",
                          "traced.Service$Base.<init> java.lang.ArithmeticException",
                          "traced.Service$Base.<init> ",
                          "traced.Service$Derived.<init> java.lang.UnsupportedOperationException"));
  const Recording recording = Dump();
  EXPECT_LT(CallsOf(recording, "Derived.<init>").at(0).start,
            CallsOf(recording, "Base.<init>").at(0).start);
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, AStackOverflowLeavesNoCallOpen) {
  RunAndAttach({"--trace", "Service.overflow"}, {"-Xss400k"});
  EXPECT_EQ(jvm_->Ask("overflow"), "overflowed");
  const Words outcomes = Outcomes(CallsOf(Dump(), ""));
  EXPECT_GT(outcomes.size(), 500);
  EXPECT_THAT(std::set(outcomes.begin(), outcomes.end()),
              ElementsAre("traced.Service.overflow java.lang.StackOverflowError"));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, ValuesAreTakenWithoutRunningTheApplicationsCode) {
  RunAndAttach({"--trace", "Service.mix,Service#echo,Service$Derived.<init>", "--values"});
  const std::string service = "traced.Service@" + jvm_->Ask("values 100000");
  jvm_->Ask("construct");
  Dump();
  const std::string json = PrintCalls();
  EXPECT_THAT(json, HasSubstr(fmt::format(
                        R"("receiver":"{0}","arguments":["true","-2","é","300","7",)"
                        R"("-9223372036854775808","0.1","2.5","{0}"],"returned":"mixed 0")",
                        service)));
  EXPECT_THAT(json, HasSubstr(R"("receiver":null,"arguments":["null"],"returned":"null")"));
  EXPECT_THAT(json, HasSubstr(R"("returned":"a \"fish\" \u0000 🐟")"));
  EXPECT_THAT(json, HasSubstr("[\"" + std::string(256, 'x') + "...\"]"));
  EXPECT_THAT(json, HasSubstr(R"("returned":"int[][]@)"));
  EXPECT_THAT(json, HasSubstr(R"("receiver":"traced.Service$Derived@)"));
  EXPECT_THAT(json, HasSubstr(R"("receiver":"null","arguments":["prologue"])"));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, CallersAreJavaStacksAndOverKeepsSlowCalls) {
  RunAndAttach({"--trace", "Service.work", "--callers"});
  jvm_->Ask("work 30000");
  Set({"--trace", "Service.nap,Service.fail", "--over", "1s"});
  jvm_->Ask("nap 1000");
  jvm_->Ask("recover 1");
  const Recording recording = Dump();
  const Events calls = CallsOf(recording, "Service.work");
  EXPECT_EQ(calls.size(), 30'000);
  EXPECT_EQ(Share(calls,
                  [](const Event& call) {
                    return call.stack.size() > 2 && call.stack[0] == "traced.Service.work" &&
                           call.stack[1] == "traced.Commands.work" &&
                           call.stack.back() == "traced.Commands.main";
                  }),
            1);
  EXPECT_THAT(CallsOf(recording, "Service.fail"), IsEmpty());
  EXPECT_THAT(CallsOf(recording, "Service.nap").at(0).stack, Contains("traced.Commands.nap"));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, ThreadsAndWithinNarrowWhatIsRecorded) {
  RunAndAttach({"--trace", "Service.work,Service.await", "--within", "Commands.request"});
  jvm_->Ask("work 5");
  jvm_->Ask("request 1");
  Set({"--within", "off", "--threads", "hang*"});
  jvm_->Ask("work 5");
  jvm_->Ask("hang");
  jvm_->Ask("release");
  EXPECT_THAT(Outcomes(CallsOf(Dump(), "")),
              ElementsAre("traced.Service.work ", "traced.Service.work ", "traced.Service.await "));
}

TEST_F(JvmTraceTest, AnOpenCallAndItsArgumentsSurviveSigkill) {
  RunAndAttach({"--trace", "Service.await", "--values", "--callers"});
  jvm_->Ask("hang");
  jvm_->Kill();
  const Events calls = CallsOf(Dump(), "");
  ASSERT_THAT(Outcomes(calls), ElementsAre("traced.Service.await unfinished"));
  EXPECT_EQ(calls[0].thread, "hanger");
  EXPECT_TRUE(calls[0].HasFrame("java.lang.Thread.run"));
  EXPECT_THAT(PrintCalls(), HasSubstr(R"("arguments":["stuck",)"));
}

TEST_F(JvmTraceTest, RemovingATraceOrDetachingRestoresTheCode) {
  if (JdkVersion() == 8) GTEST_SKIP() << "JDK 8 cannot tell a frame's bytecode index";
  RunAndAttach({});
  const std::string original = jvm_->Ask("position");
  Set({"--trace", "Service.position,Service.await"});
  EXPECT_NE(jvm_->Ask("position"), original);
  jvm_->Ask("hang");
  Set({"--trace", "off"});
  EXPECT_EQ(jvm_->Ask("position"), original);
  jvm_->Ask("release");
  EXPECT_THAT(Outcomes(CallsOf(Dump(), "")),
              ElementsAre("traced.Service.position ", "traced.Service.await "));

  Set({"--trace", "Service.position"});
  EXPECT_NE(jvm_->Ask("position"), original);
  sandbox_.MustRun({"detach", jvm_->pid_text()});
  EXPECT_EQ(jvm_->Ask("position"), original);
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, WarnsOfWhatItCannotTrace) {
  RunAndAttach({});
  EXPECT_THAT(Set({"--trace", "traced.Servise.wrok"}),
              AllOf(HasSubstr("matches no loaded Java method"),
                    HasSubstr("did you mean traced.Service.work")));
  EXPECT_THAT(Set({"--trace", "Service.foreign,Runnable.run,Service.work"}),
              AllOf(HasSubstr("traced.Service.foreign is not traced: it is native"),
                    HasSubstr("'Runnable.run' matches only abstract methods"),
                    Not(HasSubstr("Service.work"))));
  jvm_->Ask("work 3");
  EXPECT_THAT(CallsOf(Dump(), ""), SizeIs(3));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, TracingTheJdkItselfNeitherRecursesNorCrashes) {
  RunAndAttach({"--trace", "java.lang.*,java.util.*,jdk.internal.*,Service.work", "--values",
                "--over", "1ms"});
  jvm_->Ask("values 3");
  jvm_->Ask("late");
  if (JdkVersion() >= 21) jvm_->Ask("park 20");
  jvm_->Ask("release");
  Set({"--trace", "java.lang.Thread,java.lang.Class,java.lang.String", "--over", "off",
       "--callers"});
  jvm_->Ask("hang");
  Set({"--trace", "off"});
  EXPECT_THAT(CallsOf(Dump(), "java.lang.Thread.start"), Not(IsEmpty()));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, CallsCarryTheRequestContextOnceThereIsAnAgent) {
  Run();
  jvm_->Ask("request 1");
  sandbox_.MustRun({"attach", jvm_->pid_text(), "--trace", "Service.work"});
  jvm_->Ask("request 255");
  Events calls = CallsOf(Dump(), "");
  std::ranges::sort(calls, {}, &Event::start);
  ASSERT_THAT(calls, SizeIs(2));
  EXPECT_EQ(calls[0].fields["traceId"], "0af7651916cd43dd8448eb211c80319c");
  EXPECT_EQ(calls[0].fields["spanId"], "00000000000000ff");
  EXPECT_EQ(calls[1].fields["spanId"], "");
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, SamplesCarryTheContextOfTheVirtualThreadThatIsMounted) {
  if (JdkVersion() < 21) GTEST_SKIP() << "virtual threads came with JDK 21";
  RunAndAttach({"--cpu", "2ms"},
               {"-XX:-CheckJNICalls", "-Djdk.virtualThreadScheduler.parallelism=1"});
  std::map<std::string, int> spans_with, spans_without;
  WaitUntil("both threads have samples", [&] {
    jvm_->Ask("spin 300");
    jvm_->Ask("release");
    spans_with = spans_without = {};
    for (Event& sample : Dump().OfType("jdk.ExecutionSample")) {
      if (!sample.HasFrame("*.Commands.work")) continue;
      if (sample.HasFrame("*.spinWithContext")) ++spans_with[sample.fields["spanId"]];
      if (sample.HasFrame("*.spinWithoutContext")) ++spans_without[sample.fields["spanId"]];
    }
    return !spans_with.empty() && !spans_without.empty();
  });
  EXPECT_THAT(spans_with, ElementsAre(Key("0000000000000003")));
  EXPECT_THAT(spans_without, ElementsAre(Key("")));
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, CallsOfManyParkedVirtualThreadsPairUp) {
  if (JdkVersion() < 21) GTEST_SKIP() << "virtual threads came with JDK 21";
  constexpr size_t kThreads = 10'000;
  RunAndAttach({"--trace", "Service.await,Service.nap"},
               {"-Djdk.virtualThreadScheduler.parallelism=2"});
  jvm_->Ask(fmt::format("park {}", kThreads));
  std::map<std::string, Event> parked;
  for (const Event& call : CallsOf(Dump(), "await")) parked[call.thread] = call;
  ASSERT_EQ(parked.size(), kThreads);
  jvm_->Ask("release");

  const Recording recording = Dump();
  EXPECT_EQ(recording.dropped, 0);
  Events waits = CallsOf(recording, "await");
  std::erase_if(waits, [](const Event& call) { return call.Number("unfinished") != 0; });
  EXPECT_EQ(waits.size(), kThreads);
  for (const Event& wait : waits) {
    const Event& open = parked.at(wait.thread);
    ASSERT_EQ(open.Number("unfinished"), 1);
    ASSERT_NEAR(wait.start - open.start, 0, kMillisecond) << wait;
    ASSERT_GE(wait.duration, open.duration - kMillisecond) << wait;
  }
  Events naps = CallsOf(recording, "nap");
  EXPECT_EQ(naps.size(), kThreads);
  for (Event& nap : naps) {
    const int number = std::stoi(nap.thread.substr(nap.thread.find(' ')));
    ASSERT_GE(nap.duration, number % 50 * kMillisecond * 99 / 100) << nap;
    ASSERT_EQ(nap.fields["spanId"], fmt::format("{:016x}", number + 1)) << nap;
  }
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, ADatabaseUnderLoadIsSwitchedOnAndOffAndEveryCallCounts) {
  if (JdkVersion() < 11) GTEST_SKIP() << "Debian's H2 needs JDK 11";
  RunAndAttach({});
  jvm_->Ask("database 2");
  size_t traced_inserts = 0;
  for (int round = Scale("TAILFIN_TEST_SWITCHES", 8); round > 0; --round) {
    Set({"--trace", "org.h2.jdbc.JdbcPreparedStatement.execute*,org.h2.command.Command.*",
         "--values", round % 2 == 0 ? "on" : "off"});
    const int inserts = 20 + round;
    const std::string queries = jvm_->Ask(fmt::format("insert {}", inserts));
    traced_inserts += inserts;
    WaitUntil("the readers go on", [&] { return jvm_->Ask("insert 0") != queries; });
    Set({"--trace", "off"});
    jvm_->Ask("insert 10");
  }
  const Recording recording = Dump();
  EXPECT_EQ(CallsOf(recording, "JdbcPreparedStatement.executeUpdate").size(), traced_inserts);
  EXPECT_THAT(CallsOf(recording, "JdbcPreparedStatement.executeQuery"), Not(IsEmpty()));
  EXPECT_EQ(recording.dropped, 0);
  ExpectQuietEnd();
}

TEST_F(JvmTraceTest, JavacWritesTheSameClassesWithAllOfItsMethodsTraced) {
  // A module of the JDK makes a longer test.
  const char* const module = getenv("TAILFIN_TEST_MODULE");
  const auto compile = [&](const std::string& folder, const Words& tracing) {
    Words command{
        JdkTool("javac"), "-d",    sandbox_.Path(folder),
        "-encoding",      "UTF-8", SourcePath("agent/jvm/features/trace/java/TraceContext.java")};
    for (const char* name : {"Commands", "Database", "Service"}) {
      command.push_back(SourcePath(fmt::format("tests/programs/jvm_trace/{}.java", name)));
    }
    if (module != nullptr) {
      const std::string jdk = std::filesystem::path(command[0]).parent_path().parent_path();
      command = {"env", "JAVA_HOME=" + jdk, SourcePath("tests/programs/java/compile-jdk.sh"),
                 sandbox_.Path(folder), module};
    }
    std::filesystem::create_directory(sandbox_.Path(folder));
    return RunCommand(tracing + command, sandbox_.Environment());
  };
  const Outcome plain = compile("plain", {});
  ASSERT_EQ(plain.status, 0) << plain;
  const Outcome traced =
      compile("traced", {BuildPath("bin/tailfin"), "run", "-o", DumpPath(), "--over", "1ms",
                         "--on-full", "wait", "--trace", "com.sun.tools.*,com.sun.source.*", "--"});
  ASSERT_EQ(traced.status, 0) << traced;
  const Outcome difference =
      RunCommand({"diff", "-r", sandbox_.Path("plain"), sandbox_.Path("traced")});
  EXPECT_EQ(difference.status, 0) << difference;

  const Recording recording = Recording::Load(DumpPath());
  EXPECT_THAT(Outcomes(CallsOf(recording, "")), Contains("com.sun.tools.javac.main.Main.compile "));
  for (Event& notice : recording.OfType("tailfin.Notice")) {
    EXPECT_THAT(notice.fields["message"], Not(HasSubstr("not traced")));
  }
}

}  // namespace
}  // namespace tailfin::testing
