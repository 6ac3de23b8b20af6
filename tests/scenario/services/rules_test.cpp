// `[[record]]` in the daemon's settings.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "common/process/procfs.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/scenario/services/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Rules : public Services {
 protected:
  std::unique_ptr<Child> StartJvm(const Words& prefix, const Words& options = {}) {
    std::filesystem::copy_file(BuildPath("tests/programs.jar"), Path("programs.jar"),
                               std::filesystem::copy_options::skip_existing);
    auto jvm =
        std::make_unique<Child>(prefix + Words{JdkTool("java"), "-cp", Path("programs.jar")} +
                                options + Words{"programs.Target", "secret"});
    EXPECT_EQ(jvm->ReadLine(), "ready");
    return jvm;
  }

  // The helper runs as another user, who may not be able to reach the build folder.
  void StartHostWideDaemon() {
    ASSERT_EQ(RunCommand({"cp", "-r", BuildPath("bin"), Path("")}).status, 0);
    std::filesystem::create_directory(Path("lib"));
    std::filesystem::copy(BuildPath("lib/libtailfin.so"), Path("lib"),
                          std::filesystem::copy_options::skip_existing);
    ASSERT_EQ(RunCommand({"chmod", "-R", "a+rX", Path("bin"), Path("lib")}).status, 0);
    daemon_ = std::make_unique<Child>(Words{Path("bin/tailfind"), "--system"}, Environment());
    WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  }
  Outcome AsAlice(const Words& arguments) const {
    return RunCommand(As(kAlice) + Words{Path("bin/tailfin")} + arguments, Environment());
  }
};

TEST_F(Rules, RecordAProcessFromItsStartAndPutNothingInIt) {
  WriteRules(
      "\xEF\xBB\xBF[[record]]\r\nName = \"shop*\"\r\nlabels = { service = \"shop\", version = 7 "
      "}\r\n",
      1);
  StartDaemon();
  const auto other = StartAs("mail"), shop = StartAs("shopd");
  AwaitListed(shop->pid(), ".labels", R"({"service":"shop","version":"7"})");
  shop->Ask("spend 300");
  const Recording recording = Dump({"--service", "shop"});
  EXPECT_THAT(MillisOf(recording, shop->pid()), IsKernelsCount(CpuMillisOf(shop->pid())));
  EXPECT_GT(MillisOf(recording, shop->pid(), "Spend"), 250);
  EXPECT_THAT(ReadWholeFile(fmt::format("/proc/{}/maps", shop->pid())).value(),
              Not(HasSubstr("libtailfin")));
  EXPECT_EQ(Listed(other->pid(), ".state"), "");
  EXPECT_EQ(Ask({"daemon", "status"}, ".rules[0]|[.matched,.recording,.names,.source]"),
            R"([1,1,["shopd"],"file"])");
}

TEST_F(Rules, TakeUpAProgramThatAnOldWrapperRuns) {
  const auto wrapper = StartAs("wrapper");
  WriteRules("[[record]]\nname = 'shopd'\n", 1);
  StartDaemon();
  wrapper->Ask("exec " + CopyOfSpender("shopd"));
  AwaitListed(wrapper->pid(), ".name", "shopd");
}

TEST_F(Rules, LaterOnesAddToEarlierOnesAndAReloadChangesWhatRuns) {
  StartDaemon();
  const auto mail = StartAs("mail"), shop = StartAs("shopd");
  const std::string of_shop = "[[record]]\nname = 'shopd'\nlabels.service = 'shop'\n";
  WriteRules("[[record]]\ncpu = '20ms'\nlabel = 'zone=a'\n" + of_shop + "cpu = '5ms'\n", 2);
  EXPECT_THAT(Listed(mail->pid(), ".settings"), StartsWith("--cpu 20ms"));
  EXPECT_THAT(Listed(shop->pid(), ".settings"), StartsWith("--cpu 5ms"));
  EXPECT_EQ(Listed(shop->pid(), ".labels"), R"({"service":"shop","zone":"a"})");
  EXPECT_EQ(Listed(daemon_->pid(), ".state"), "");

  WriteRules(of_shop, 1);
  EXPECT_EQ(Listed(mail->pid(), ".state"), "detached");
  EXPECT_THAT(Listed(shop->pid(), ".state+.settings"), StartsWith("running--cpu 10ms"));
  EXPECT_EQ(Listed(shop->pid(), ".labels"), R"({"service":"shop"})");
}

TEST_F(Rules, AProcessThatRestsKeepsAnEventForEachSecondAndIsSeenToWake) {
  const auto shop = StartAs("shopd");
  WriteRules("[[record]]\nname = 'shopd'\n", 1);
  StartDaemon();
  const model::Nanos start = model::Now();
  // Nothing outside the daemon shows that a stream has begun to rest, which takes three seconds.
  WaitUntil("it has rested", [&] { return model::Now() - start > 7 * model::kSecond; });
  shop->Ask("spend 1500");
  const Recording recording = Dump({shop->pid_text()});
  EXPECT_THAT(MillisOf(recording, shop->pid(), "Spend"), DoubleNear(1500, 60));
  std::vector<Event> usage = recording.OfType("tailfin.ProcessUsage");
  std::ranges::sort(usage, {}, &Event::start);
  ASSERT_GE(usage.size(), 6);
  for (size_t at = 1; at < usage.size(); ++at)
    EXPECT_LT(usage[at].start - usage[at - 1].start, 3 * model::kSecond);
  int64_t waited = 0;
  for (const Event& wait : recording.OfType("tailfin.WallSample"))
    waited += wait.Number("wallTime");
  EXPECT_GT(waited, 6 * model::kSecond);
}

TEST_F(Rules, AMistakeIsNamedWithItsLine) {
  for (const auto& [text, cause] : std::initializer_list<std::pair<const char*, const char*>>{
           {"[[record]]\nunti = 'shop'\n", "line 2: 'unti' is not a setting"},
           {"[record]\nunit = 'shop'\n", "line 1: write [[record]]"},
           {"[[record]]\nuser = 'no such user'\n",
            "line 2: user 'no such user': there is no such user"},
           {"[[record]]\nname = 'a'\nbudget = '2G'\n", "go above the first [[record]]"},
           {"[[record]]\nlabels = { 'a b' = 'c' }\n", "line 2: label 'a b=c'"}}) {
    WriteRules(text, 0);
    const Outcome outcome = RunCommand({BuildPath("bin/tailfind")}, Environment());
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST_F(Rules, TheDoctorSaysWhatARuleHasNotMatched) {
  const auto shop = StartAs("shopd");
  WriteRules("[[record]]\nname = 'shpd'\n[[record]]\nname = 'shopd'\n", 2);
  StartDaemon();
  const std::string text = Tailfin({"doctor"}).out;
  EXPECT_THAT(
      text,
      ContainsRegex("limited +rule +--name shpd .* has matched no process yet; near names: shopd"));
  EXPECT_THAT(text,
              ContainsRegex("ok +rule +--name shopd .* has matched 1 process, and records 1"));
}

TEST_F(Rules, AJvmIsNamedAndHasJavaFramesFromOutsideUntilSomebodyAttaches) {
  WriteRules("[[record]]\nname = 'Target'\nlabels.service = 'shop'\n", 1);
  StartDaemon();
  const auto jvm = StartJvm({});
  AwaitListed(jvm->pid(), "[.name,.program,.level]", R"(["programs.Target","java","outside"])");
  jvm->Ask("sort 300");
  EXPECT_GT(MillisOf(Dump({"--name", "java"}), jvm->pid(), "programs.Workloads.sort"), 200);
  MustRun({"attach", jvm->pid_text()});
  EXPECT_EQ(Listed(jvm->pid(), "[.name,.level,.labels.service]"),
            R"(["programs.Target","full","shop"])");
}

TEST_F(Rules, AHelperLoadsTheAgentAsTheProcesssUser) {
  if (!CanChangeUser()) GTEST_SKIP() << "only root can run the host-wide daemon";
  if (RunCommand(As(kAlice) + Words{"test", "-x", JdkTool("java")}).status != 0)
    GTEST_SKIP() << "the JDK is in a private folder";
  WriteRules(fmt::format("[[record]]\nuser = {}\nlock = '10ms'\nlabels.service = 'shop'\n", kAlice),
             1);
  StartHostWideDaemon();
  const auto jvm = StartJvm(As(kAlice), {"-XX:+EnableDynamicAgentLoading"});
  const auto closed = StartJvm(As(kAlice), {"-XX:+DisableAttachMechanism"});
  const auto native = StartAs("shopd", As(kAlice));
  for (const pid_t pid : {jvm->pid(), native->pid()}) {
    AwaitListed(pid, R"([.level,.user,.labels.service,(.settings|contains("--lock 10ms"))])",
                fmt::format(R"(["full",{},"shop",true])", kAlice));
  }
  WaitUntil("the third has failed", [&] {
    return Ask({"daemon", "status"}, ".rules[0].failures") != "0";
  });
  EXPECT_THAT(MustRun({"daemon", "status"}),
              ContainsRegex(closed->pid_text() +
                            " .programs.Target.: it is only sampled: .*DisableAttachMechanism"));
  EXPECT_EQ(Listed(closed->pid(), ".level"), "outside");
  EXPECT_EQ(jvm->Finish().err, "");
}

TEST_F(Rules, AWorkerThatHasGivenUpRootGetsItsAgentAndLosesItWithTheRuleAfterARestart) {
  if (!CanChangeUser()) GTEST_SKIP() << "only root can run the host-wide daemon";
  WriteRules("[[record]]\nname = '/usr/bin/perl'\nlock = '10ms'\nlabels.app.tier = 'web'\n", 1);
  StartHostWideDaemon();
  const Child worker({"perl", "-MPOSIX", "-e", fmt::format("setuid({}); <STDIN>", kAlice)});
  AwaitListed(worker.pid(), "[.level,.labels]", R"(["full",{"app.tier":"web"}])");
  StopDaemon();
  StartHostWideDaemon();
  AwaitListed(worker.pid(), "[.level,.state]", R"(["full","running"])");
  WriteRules("", 0);
  AwaitListed(worker.pid(), ".state", "detached");
}

TEST_F(Rules, AUserHasNoPartInRootsAndCanStillRecordTheirOwn) {
  if (!CanChangeUser()) GTEST_SKIP() << "only root can run the host-wide daemon";
  WriteRules("[[record]]\n", 1);
  StartHostWideDaemon();
  const auto own = StartAs("shopd", As(kAlice)), bobs = StartAs("shopd", As(kBob));
  for (const pid_t pid : {own->pid(), bobs->pid()})
    AwaitListed(pid, "[.name,.user]", R"(["shopd",0])");
  EXPECT_THAT(AsAlice({"daemon", "status", "--json"}).out, HasSubstr(R"("rules":[])"));
  EXPECT_THAT(AsAlice({"ls", "--json"}).out, HasSubstr(R"("processes":[])"));

  const Outcome attach = AsAlice({"attach", "--name", "shopd", "--label", "service=mine"});
  EXPECT_THAT(attach.err,
              AllOf(HasSubstr("recording 1 process"), HasSubstr("1 process of other users")))
      << attach;
  EXPECT_EQ(Listed(own->pid(), "[.user,.labels.service]"), fmt::format(R"([{},"mine"])", kAlice));
  EXPECT_EQ(Listed(bobs->pid(), "[.user,.labels]"), "[0,{}]");
  AsAlice({"detach", "--name", "*"});
  AwaitListed(own->pid(), "[.user,.state]", R"([0,"running"])");
  EXPECT_EQ(Listed(bobs->pid(), ".state"), "running");
  EXPECT_EQ(Ask({"daemon", "status"}, ".rules[0].source"), "file");
}

}  // namespace
}  // namespace tailfin::testing
