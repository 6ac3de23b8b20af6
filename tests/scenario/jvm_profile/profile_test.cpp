#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

using Counts = std::map<std::string, int64_t>;

constexpr const char* kKnown = "profiled.Known*";

int LineOf(const std::string& comment) {
  const std::string source =
      ReadWholeFile(SourcePath("tests/programs/jvm_profile/Known.java")).value_or("");
  const std::string above = source.substr(0, source.find("// " + comment + '\n'));
  return 1 + static_cast<int>(std::ranges::count(above, '\n'));
}

// The sums of a field by the values of `keys`, at the line with the comment if one is given.
Counts Sum(const Recording& recording, const std::string& type, const std::string& field,
           const Words& keys, const std::string& comment = "") {
  const int line = comment.empty() ? 0 : LineOf(comment);
  Counts sums;
  for (const Event& event : recording.OfType("tailfin." + type)) {
    if ((line != 0 && event.Number("line") != line) || event.Number(field) == 0) continue;
    Words values;
    for (const std::string& key : keys) values.push_back(event.fields.at(key));
    std::string text = fmt::to_string(fmt::join(values, " "));
    for (size_t at = 0; (at = text.find("profiled.")) != std::string::npos;) text.erase(at, 9);
    sums[text] += event.Number(field);
  }
  return sums;
}

Counts Invocations(const Recording& recording) {
  return Sum(recording, "MethodCounts", "invocations", {"method"});
}

std::pair<int64_t, int64_t> Branch(const Recording& recording, const std::string& comment) {
  return {Sum(recording, "BranchProfile", "taken", {}, comment)[""],
          Sum(recording, "BranchProfile", "notTaken", {}, comment)[""]};
}

// What `n` calls of Known.round must give.
void ExpectCountsOfRounds(const Recording& recording, int64_t n) {
  EXPECT_EQ(Invocations(recording), (Counts{{"Known.round", n},
                                            {"Known.rare", 4 * n},
                                            {"Known.choose", 12 * n},
                                            {"Known.inspect", 12 * n},
                                            {"Known$Square.area", 9 * n},
                                            {"Known$Circle.area", 3 * n},
                                            {"Known$Square.corners", 18 * n},
                                            {"Known$Shape.corners", 6 * n},
                                            {"Known$Stop.<init>", n}}));
  EXPECT_EQ(Sum(recording, "MethodCounts", "loops", {"method"}),
            (Counts{{"Known.round", 12 * n}, {"Known.rare", 14 * n}}));
  EXPECT_EQ(Sum(recording, "LoopProfile", "count", {}, "the loop")[""], 12 * n);
  EXPECT_EQ(Sum(recording, "LoopProfile", "count", {}, "the locked loop")[""], 14 * n);

  // javac jumps when a condition is false.
  EXPECT_THAT(Branch(recording, "the loop"), Pair(n, 12 * n));
  EXPECT_THAT(Branch(recording, "the branch"), Pair(8 * n, 4 * n));
  EXPECT_THAT(Branch(recording, "the null test"), Pair(6 * n, 3 * n));

  const Words label{"isDefault", "value"};
  EXPECT_EQ(Sum(recording, "SwitchProfile", "count", label, "the dense switch"),
            (Counts{{"0 0", 2 * n}, {"0 1", 2 * n}, {"0 3", 2 * n}, {"1 0", 6 * n}}));
  EXPECT_EQ(Sum(recording, "SwitchProfile", "count", label, "the sparse switch"),
            (Counts{{"0 -2000", n}, {"0 -11000", n}, {"1 0", 4 * n}}));

  const auto types = [&](const std::string& comment, const Words& keys) {
    return Sum(recording, "TypeProfile", "count", keys, comment);
  };
  EXPECT_EQ(types("the instanceof", {"kind", "class"}),
            (Counts{{"instanceof java.lang.String", 6 * n},
                    {"instanceof java.lang.Integer", 3 * n},
                    {"instanceof ", 3 * n}}));
  EXPECT_EQ(types("the cast", {"kind", "class"}),
            (Counts{{"checkcast java.lang.String", 6 * n}, {"checkcast ", 3 * n}}));
  EXPECT_EQ(types("three receivers", {"class", "target"}),
            (Counts{{"Known$Square Known$Square.area", 6 * n},
                    {"Known$Tile Known$Square.area", 3 * n},
                    {"Known$Circle Known$Circle.area", 3 * n}}));
  EXPECT_EQ(types("two receivers", {"class", "target"}),
            (Counts{{"Known$Tile Known$Square.corners", 6 * n},
                    {"Known$Circle Known$Shape.corners", 6 * n}}));
  EXPECT_EQ(Sum(recording, "DirectCalls", "count", {"method", "target"}, "the branch"),
            (Counts{{"Known.round Known.rare", 4 * n}}));
  EXPECT_THAT(Sum(recording, "MethodCounts", "invocations", {"estimated", "partial"}),
              ElementsAre(Key("0 0")));
}

class JvmProfileTest : public JvmTest {
 protected:
  // The JDK's own classes are verified too, and every JNI call is checked.
  static Words Program(const Words& options = {}) {
    Words command{JdkTool("java"), "-Xmx256m", "-XX:+UnlockDiagnosticVMOptions",
                  "-XX:+BytecodeVerificationLocal"};
    if (JdkVersion() > 11) command.emplace_back("-Xcheck:jni");
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    return command + options + Words{"-cp", BuildPath("tests/profiled.jar"), "profiled.Commands"};
  }

  void SetUp() override {
    if (JdkVersion() < 11) GTEST_SKIP() << "profiles need JDK 11";
  }
  void Run(const Words& options = {}) {
    jvm_ = std::make_unique<Child>(Program(options), sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
  }
  void RunAndAttach(const Words& settings, const Words& options = {}) {
    Run(options);
    sandbox_.MustRun(Words{"attach", jvm_->pid_text()} + settings);
  }
  void Set(const Words& settings) { sandbox_.MustRun(Words{"set", jvm_->pid_text()} + settings); }
  std::string View(const std::string& name, const Words& options = {}) {
    return sandbox_.MustRun(Words{"view", name, DumpPath(), "--json"} + options);
  }

  Words LogChanges() const {
    return {"-Xlog:redefine+class+load=info:file=" + sandbox_.Path("changes.log")};
  }
  // How often the JVM has been given new code for Known.
  int Changes() const {
    const std::string log = ReadWholeFile(sandbox_.Path("changes.log")).value_or("");
    int count = 0;
    for (size_t at = 0; (at = log.find("name=profiled.Known,", at + 1)) != log.npos;) ++count;
    return count;
  }
};

TEST_F(JvmProfileTest, CountsExactlyOnFourThreadsInterpretedOrCompiled) {
  Run();
  const std::string result = jvm_->Ask("together 100000");
  sandbox_.MustRun({"attach", jvm_->pid_text(), "--profile", kKnown});
  EXPECT_EQ(jvm_->Ask("together 100000"), result);
  ExpectCountsOfRounds(Dump(), 100'000);

  Set({"--profile", "off"});
  EXPECT_EQ(jvm_->Ask("together 100000"), result);
  Set({"--profile", kKnown, "--trace", "Known.rare"});
  jvm_->Ask("rounds 5");
  const Recording recording = Dump();
  ExpectCountsOfRounds(recording, 100'005);
  EXPECT_THAT(recording.OfType("jdk.MethodTrace"), SizeIs(20));
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, CountsOutliveTheDaemonAndTheProcessAndAddUpOverWindows) {
  RunAndAttach({"--profile", kKnown});
  jvm_->Ask("rounds 7");
  Dump();
  const std::string between = std::to_string(model::Now());
  const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
  kill(std::stoi(status.substr(status.find(':', status.find("\"pid\"")) + 1)), SIGKILL);
  WaitUntil("the daemon is gone", [&] {
    return sandbox_.Tailfin({"daemon", "status"}).status != 0;
  });
  jvm_->Ask("rounds 20");
  sandbox_.MustRun({"daemon", "start"});
  WaitUntil("the JVM is back", [&] {
    return sandbox_.Tailfin({"set", jvm_->pid_text(), "--every", "1"}).status == 0;
  });
  jvm_->Ask("rounds 300");
  const std::string pid = jvm_->pid_text();
  jvm_->Kill();
  for (const auto& [window, rounds] :
       std::map<Words, int>{{{}, 327}, {{"--to", between}, 7}, {{"--from", between}, 320}}) {
    sandbox_.MustRun(Words{"dump", pid, "-o", DumpPath()} + window);
    ExpectCountsOfRounds(Recording::Load(DumpPath()), rounds);
  }
}

TEST_F(JvmProfileTest, SamplesWithoutBiasAndChangesItsRateWithoutNewCode) {
  RunAndAttach({"--profile", kKnown, "--every", "100"}, LogChanges());
  jvm_->Ask("alternate 20000000");
  jvm_->Ask("together 400000");
  const Recording sampled = Dump();
  // Each margin is more than six standard deviations.
  const auto [odd, even] = Branch(sampled, "the alternation");
  EXPECT_NEAR(odd, 1e7, 2e5);
  EXPECT_NEAR(even, 1e7, 2e5);
  EXPECT_NEAR(Invocations(sampled)["Known.round"], 4e5, 4e4);
  EXPECT_NEAR(Sum(sampled, "LoopProfile", "count", {}, "the locked loop")[""], 14 * 4e5, 2e5);
  EXPECT_THAT(Sum(sampled, "BranchProfile", "taken", {"estimated", "every"}),
              ElementsAre(Key("1 100")));
  EXPECT_THAT(View("branches"), AllOf(HasSubstr("estimated"), Not(HasSubstr("exact"))));

  Set({"--every", "1"});
  Dump();
  const std::string since = std::to_string(model::Now());
  jvm_->Ask("together 1000");
  sandbox_.MustRun({"dump", jvm_->pid_text(), "--from", since, "-o", DumpPath()});
  ExpectCountsOfRounds(Recording::Load(DumpPath()), 1000);
  EXPECT_EQ(Changes(), 1);
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, KeepsTheFrequentClassesOfASiteAndNoClassAlive) {
  RunAndAttach({"--profile", "Known.name,Commands$Guest"});
  EXPECT_EQ(jvm_->Ask("unload"), "true");
  jvm_->Ask("crowd 100000");
  const Recording recording = Dump();
  EXPECT_EQ(Invocations(recording)["Commands$Guest.toString"], 1);
  Counts classes = Sum(recording, "TypeProfile", "count", {"other", "class"}, "any receiver");
  EXPECT_EQ(classes["0 Commands$Guest"], 1);
  EXPECT_GT(classes["0 java.lang.String"], 99'900);
  EXPECT_GT(classes["1 "], 100);
  EXPECT_LT(classes.size(), 64);
  EXPECT_EQ(Sum(recording, "TypeProfile", "count", {}, "any receiver")[""], 100'201);
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, ViewsAndTheReportShowEachKindByLine) {
  RunAndAttach({"--profile", kKnown, "--cpu", "4ms"});
  jvm_->Ask("rounds 10");
  Dump();
  const auto row = [](const std::string& figures, const std::string& comment,
                      const std::string& rest) {
    return ContainsRegex(fmt::format(R"({},"line":{},"bci":[0-9]+,"basis":"exact",{})", figures,
                                     LineOf(comment), rest));
  };
  EXPECT_THAT(View("invocations"), HasSubstr(R"("calls":10,"loops":120,"basis":"exact")"));
  EXPECT_THAT(View("branches"),
              row(R"("rarer":40,"taken":80,"notTaken":40,"takenShare":0.66[0-9]*)", "the branch",
                  R"("method":"profiled.Known.round")"));
  EXPECT_THAT(View("loops"), row(R"("turns":120,"perCall":12)", "the loop", ""));
  EXPECT_THAT(View("switches"),
              row(R"("count":60,"share":0.5)", "the dense switch", R"("case":"default")"));
  EXPECT_THAT(View("type-checks"), row(R"("count":120,"nulls":30,"classes":2,"kind":"instanceof")",
                                       "the instanceof", R"("seen":"String 50%, Integer 25%")"));
  EXPECT_THAT(View("call-sites"), AllOf(row(R"(30,"calls":120,"classes":3,"shape":"megamorphic")",
                                            "three receivers", R"("receivers":"Known.Square 50%)"),
                                        row(R"("shape":"bimorphic")", "two receivers", ""),
                                        row(R"("shape":"monomorphic")", "one receiver", "")));
  EXPECT_THAT(View("call-sites", {"--method", "Known.choose"}), Not(HasSubstr("shape")));
  EXPECT_THAT(View("call-graph"), ContainsRegex(fmt::format(
                                      R"("calls":90,"samples":[0-9]+,"line":{},[^}}]*Square.area)",
                                      LineOf("three receivers"))));
  EXPECT_THAT(ReadWholeFile(Convert(".html")).value_or(""),
              AllOf(HasSubstr(R"("title":"Call sites")"), HasSubstr("megamorphic")));
  EXPECT_THAT(Jfr({"print", "--events", "tailfin.TypeProfile", Convert(".jfr")}),
              HasSubstr("Known$Circle.area(long, double)"));

  // This caller has no probes, so only the samples know of the call.
  WaitUntil("a sample shows the call", [&] {
    jvm_->Ask("rounds 20000");
    Dump();
    return ::testing::Value(
        View("call-graph", {"--method", "Commands.rounds"}),
        ContainsRegex(R"("calls":null,"samples":[1-9][^}]*"callee":"profiled.Known.round")"));
  });
}

TEST_F(JvmProfileTest, RulesJudgeCountsWithoutNoise) {
  RunAndAttach({"--profile", kKnown});
  const std::string base = sandbox_.Path("base.tfin");
  jvm_->Ask("rounds 100");
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", base});
  const auto diff = [&](const std::string& rule) {
    return sandbox_.Tailfin({"diff", base, DumpPath(), "--fail-if", rule});
  };
  jvm_->Ask("rounds 5");
  Dump();
  EXPECT_EQ(diff("calls(Known.choose) > +5%").status, 0);
  jvm_->Ask("rounds 1");
  Dump();
  const Outcome failed = diff("calls(Known.choose) > +5%");
  EXPECT_EQ(failed.status, 1);
  EXPECT_THAT(failed.out, HasSubstr("1200 -> 1272 (+6.0%)"));
  EXPECT_EQ(diff("loops(Known.rare) != 1484").status, 0);
  const Outcome misspelt = diff("calls(Known.chose) > +5%");
  EXPECT_EQ(misspelt.status, 2);
  EXPECT_THAT(misspelt.err, HasSubstr("`tailfin view invocations FILE`"));
}

TEST_F(JvmProfileTest, HotMethodsGetProbesAndLoseThem) {
  RunAndAttach({"--profile", "HOT", "--cpu", "1ms"}, LogChanges());
  WaitUntil("the probes have come and gone", [&] {
    jvm_->Ask("alternate 100000000");
    return Changes() == 2;
  });
  const Recording recording = Dump();
  const auto [odd, even] = Branch(recording, "the alternation");
  EXPECT_GT(odd, 4000);
  EXPECT_NEAR(static_cast<double>(odd) / static_cast<double>(even), 1, 0.1);
  EXPECT_THAT(Sum(recording, "MethodCounts", "loops", {"method", "partial"}),
              ElementsAre(Key("Known.alternate 1")));
  EXPECT_THAT(sandbox_.Tailfin({"check", DumpPath(), "--fail-if", "calls(Known.*) > 1"}).err,
              HasSubstr("only for a while"));

  jvm_->Ask("alternate 1000");
  EXPECT_THAT(Branch(Dump(), "the alternation"), Pair(odd, even));
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, ATriggerOnCallsCountsThemWithoutTracingThem) {
  RunAndAttach({});
  sandbox_.MustRun(
      {"trigger", jvm_->pid_text(), "calls(Known.choose) > 11999", "--do=stack", "--cooldown=0"});
  jvm_->Ask("together 2996");
  EXPECT_THAT(Dump().OfType("tailfin.Trigger"), SizeIs(2));
  Set({"--profile", kKnown});
  jvm_->Ask("rounds 4");
  const Recording recording = Dump();
  ExpectCountsOfRounds(recording, 4);
  EXPECT_THAT(recording.OfType("jdk.MethodTrace"), IsEmpty());
  const Events firings = recording.OfType("tailfin.Trigger");
  EXPECT_THAT(firings, SizeIs(3));
  for (const Event& firing : firings) EXPECT_EQ(firing.stack.at(0), "profiled.Known.choose");

  Set({"--trace", "Known.choose"});
  jvm_->Ask("rounds 1000");
  const Recording traced = Dump();
  EXPECT_THAT(traced.OfType("jdk.MethodTrace"), SizeIs(12'000));
  EXPECT_THAT(traced.OfType("tailfin.Trigger"), SizeIs(4));
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, ProfilesTheJdkItselfAndNamesWhatItCannot) {
  Run();
  const std::string result = jvm_->Ask("together 40");
  const Outcome attached = sandbox_.Tailfin(
      {"attach", jvm_->pid_text(), "--profile", "java.lang.*,java.util.*,Known.ruond"});
  EXPECT_THAT(attached.err, AllOf(HasSubstr("java.lang.Object is not profiled"),
                                  HasSubstr("did you mean profiled.Known.round")));
  EXPECT_EQ(jvm_->Ask("together 40"), result);
  EXPECT_THAT(Invocations(Dump()),
              Contains(Pair("java.util.concurrent.atomic.AtomicLong.addAndGet", 4)));
  EXPECT_EQ(sandbox_.Tailfin({"set", jvm_->pid_text(), "--every", "0"}).status, 2);
  ExpectQuietEnd();
}

TEST_F(JvmProfileTest, JavacWritesTheSameClassesAndShowsItsMegamorphicVisitors) {
  // A module of the JDK makes a longer test.
  const char* const module = getenv("TAILFIN_TEST_MODULE");
  const auto compile = [&](const std::string& folder, const Words& profiling) {
    const Words verify{"-J-XX:+UnlockDiagnosticVMOptions", "-J-XX:+BytecodeVerificationLocal"};
    Words command = Words{JdkTool("javac"), "-d", sandbox_.Path(folder)} + verify;
    for (const char* name : {"Commands", "Known"}) {
      command.push_back(SourcePath(fmt::format("tests/programs/jvm_profile/{}.java", name)));
    }
    if (module != nullptr) {
      const std::string jdk = std::filesystem::path(command[0]).parent_path().parent_path();
      command = {"env",
                 "JAVA_HOME=" + jdk,
                 fmt::format("JAVAC_OPTIONS={}", fmt::join(verify, " ")),
                 SourcePath("tests/programs/java/compile-jdk.sh"),
                 sandbox_.Path(folder),
                 module};
    }
    std::filesystem::create_directory(sandbox_.Path(folder));
    return RunCommand(profiling + command, sandbox_.Environment());
  };
  const Outcome plain = compile("plain", {});
  ASSERT_EQ(plain.status, 0) << plain;
  const Outcome profiled =
      compile("profiled", {BuildPath("bin/tailfin"), "run", "-o", DumpPath(), "--profile",
                           "com.sun.tools.*,com.sun.source.*", "--"});
  ASSERT_EQ(profiled.status, 0) << profiled;
  const Outcome difference =
      RunCommand({"diff", "-r", sandbox_.Path("plain"), sandbox_.Path("profiled")});
  EXPECT_EQ(difference.status, 0) << difference;

  EXPECT_THAT(View("call-sites", {"--limit", "10"}),
              ContainsRegex(R"("megamorphic"[^}]*JCTree[^}]*tree.TreeScanner.scan")"));
  EXPECT_THAT(sandbox_.MustRun({"print", DumpPath(), "--events", "tailfin.Notice"}),
              Not(HasSubstr("not profiled")));
}

}  // namespace
}  // namespace tailfin::testing
