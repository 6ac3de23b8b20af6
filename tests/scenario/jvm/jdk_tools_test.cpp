// A recording as the JDK's own tools see it, and JFR at work in the same JVM.
#include "tests/scenario/jvm/jvm_fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class JvmWithJdkTools : public JvmTest {
 protected:
  void Jcmd(const Words& arguments) {
    const Outcome outcome = RunCommand(Words{JdkTool("jcmd"), jvm_->pid_text()} + arguments);
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  static std::string PrintSamples(const std::string& path) {
    return Jfr({"print", "--events", "jdk.ExecutionSample", path});
  }
};

TEST_F(JvmWithJdkTools, ShowsHotMethodsUnderTheStandardNames) {
  StartAndAttach().Ask("spin 300");
  const std::string path = sandbox_.Path("dump.jfr");
  sandbox_.MustRun({"dump", jvm_->pid_text(), "-o", path});
  EXPECT_THAT(PrintSamples(path), HasSubstr("programs.Workloads.spin() line: "));
  EXPECT_THAT(Jfr({"print", "--events", "jdk.JVMInformation", path}),
              HasSubstr("64-Bit Server VM"));
  if (JdkVersion() < 21) return;
  EXPECT_THAT(Jfr({"view", "hot-methods", path}), HasSubstr("programs.Workloads.mix(long)"));
}

TEST_F(JvmWithJdkTools, RecordingsHoldNoSecrets) {
  sandbox_.MustRun({"daemon", "start"});
  jvm_ = std::make_unique<Child>(
      Java({"-Dpassword=hush-property", "-agentpath:" + AgentPath()}) + Words{"hush-argument"},
      sandbox_.Environment() + Words{"TOKEN=hush-variable", "JAVA_TOOL_OPTIONS=-Dkey=hush-option"});
  EXPECT_EQ(jvm_->ReadLine(), "ready");
  jvm_->Ask("spin 60");
  EXPECT_FALSE(Dump().OfType("jdk.JVMInformation").empty());
  // Neither is compressed, and between them they have every constant and field.
  for (const char* extension : {".jfr", ".jsonl"}) {
    const std::string bytes = ReadWholeFile(Convert(extension)).value();
    EXPECT_NE(bytes.find("Workloads"), std::string::npos);
    EXPECT_EQ(bytes.find("hush-"), std::string::npos) << extension;
  }
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), Not(HasSubstr("hush-")));
}

class JvmBesideJfr : public JvmWithJdkTools, public ::testing::WithParamInterface<bool> {};

TEST_P(JvmBesideJfr, BothRecordWhicheverEndsFirst) {
  const bool jfr_is_outer = GetParam();
  const std::string theirs = sandbox_.Path("theirs.jfr");
  const auto start_jfr = [&] { Jcmd({"JFR.start", "name=theirs", "settings=profile"}); };
  const auto stop_jfr = [&] { Jcmd({"JFR.stop", "name=theirs", "filename=" + theirs}); };
  Start();
  if (jfr_is_outer) start_jfr();
  Attach();
  if (!jfr_is_outer) start_jfr();
  jvm_->Ask("sort 300");
  if (jfr_is_outer) {
    sandbox_.MustRun({"detach", jvm_->pid_text()});
    jvm_->Ask("dispatch 300");
  }
  stop_jfr();
  if (!jfr_is_outer) jvm_->Ask("dispatch 300");

  const Recording ours = Dump();
  const std::string printed = PrintSamples(theirs);
  EXPECT_GT(ShareWithFrame(SamplesOf(ours, "sort"), "programs.Workloads.sort"), 0.8);
  EXPECT_THAT(printed, HasSubstr(R"(sampledThread = "sort")"));
  EXPECT_EQ(SamplesOf(ours, "dispatch").empty(), jfr_is_outer);
  EXPECT_EQ(printed.find(R"(sampledThread = "dispatch")") != std::string::npos, jfr_is_outer);
  ExpectQuietEnd();
}

INSTANTIATE_TEST_SUITE_P(, JvmBesideJfr, ::testing::Bool());

}  // namespace
}  // namespace tailfin::testing
