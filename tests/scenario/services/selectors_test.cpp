#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "common/process/cgroup.hpp"
#include "common/process/procfs.hpp"
#include "tests/scenario/services/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Selectors : public Services {
 protected:
  // A shell that runs each line as a command, with the spender in $0.
  std::unique_ptr<Child> StartShell() const {
    auto shell = std::make_unique<Child>(
        Words{"sh", "-c", R"(while read -r l; do eval "$l"; done)", spender_});
    shell->Ask("echo ready");
    return shell;
  }
  // Of a child that has used so much CPU time, and then waits.
  static pid_t Spawn(Child& shell, int millis) {
    const pid_t pid = std::stoi(shell.Ask(
        fmt::format(R"((sleep 600 | "$0" 'spend {}' serve >/dev/null) & echo $!)", millis)));
    pid_t spender = 0;
    WaitUntil("it waits", [&] {
      for (const pid_t child : ListChildren(pid)) {
        const auto stat = ProcessStat::Read(child);
        if (stat && stat->name() == "spender" && stat->state() == 'S' &&
            CpuMillisOf(child) >= millis)
          spender = child;
      }
      return spender != 0;
    });
    return spender;
  }
};

// The parameter says whether the daemon has root's capabilities, if the test has.
class Trees : public Selectors, public WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Selectors::SetUp();
    if (!GetParam() && geteuid() == 0)
      confined_ = {"setpriv", "--bounding-set=-all", "--inh-caps=-all"};
    if (!IsSkipped()) StartDaemon({}, confined_);
  }
  Words confined_;
};
INSTANTIATE_TEST_SUITE_P(, Trees, Bool(), PrintToStringParamName());

TEST_P(Trees, HavePresentAndLaterProcessesWithTheKernelsCounts) {
  Child shell(confined_ + Words{"sh", "-c", R"(while read -r l; do eval "$l"; done)", spender_});
  const pid_t present = Spawn(shell, 50);
  const auto stranger = StartAs("stranger");
  const Outcome attach = Tailfin({"attach", "--tree", shell.pid_text(), "--label", "Service=shop"});
  EXPECT_THAT(attach.err, HasSubstr("recording 4 processes")) << attach;

  const pid_t later = Spawn(shell, 300);
  const double of_forks = std::stod(shell.Ask(R"("$0" 'forks 2 100')"));
  const Recording recording = Dump({"--tree", shell.pid_text()});
  EXPECT_THAT(MillisOf(recording, later), IsKernelsCount(CpuMillisOf(later)));
  EXPECT_GT(MillisOf(recording, later, "Spend"), 200);
  EXPECT_EQ(MillisOf(recording, present), 0) << "it has not run since";
  std::set<uint32_t> pids;
  double in_forks = 0;
  for (const model::Chunk& chunk : recording.chunks) {
    EXPECT_EQ(chunk.process.Attribute("service"), "shop");
    const auto pid = static_cast<pid_t>(chunk.process.pid);
    if (pids.insert(pid).second && MillisOf(recording, pid, "SpendElsewhere") > 0)
      in_forks += MillisOf(recording, pid);
  }
  EXPECT_NEAR(in_forks, of_forks, 20);
  EXPECT_THAT(pids, AllOf(Contains(present), Not(Contains(stranger->pid()))));
  EXPECT_EQ(Listed(later, ".parent"), std::to_string(ProcessStat::Read(later)->parent()));
  EXPECT_EQ(Listed(later, ".level"), "outside");
}

TEST_P(Trees, APlainAttachFollowsItsExecAndNoChild) {
  Child shell(confined_ + Words{"sh", "-c", R"(while read -r l; do eval "$l"; done)", spender_});
  const pid_t child = Spawn(shell, 0);
  const Outcome attach = Tailfin({"attach", shell.pid_text(), "--label", "version=1"});
  EXPECT_THAT(attach.err, HasSubstr("tailfin attach --tree " + shell.pid_text())) << attach;
  shell.WriteLine(R"(exec "$0")");
  AwaitListed(shell.pid(), "[.name,.state,.labels]", R"(["spender","running",{"version":"1"}])");
  shell.Ask("spend 300");
  EXPECT_GT(MillisOf(Dump({shell.pid_text()}), shell.pid(), "Spend"), 250);
  EXPECT_EQ(Listed(child, ".state"), "");
  EXPECT_EQ(Ask({"daemon", "status"}, ".rules"), "[]");

  MustRun({"detach", shell.pid_text()});
  shell.Ask("exec " + CopyOfSpender("third"));
  shell.Ask("spend 200");
  EXPECT_THAT(Listed(shell.pid(), ".state"), "detached");
}

TEST_F(Selectors, ANameThatMatchesNothingOffersNearOnesAndMakesNoRule) {
  const auto shop = StartAs("shopd");
  const Outcome typo = Tailfin({"attach", "--name", "shpd"});
  EXPECT_EQ(typo.status, 3);
  EXPECT_THAT(typo.err, AllOf(HasSubstr("no process matches --name shpd"),
                              HasSubstr("near names: shopd"), HasSubstr("--wait")));
  MustRun({"attach", "--name", "shop*", "--label", "service=shop"});
  EXPECT_EQ(Ask({"daemon", "status"}, "[.rules[].selector]"), R"(["--name 'shop*'"])");
  for (const Words& verb :
       {Words{"ls"}, Words{"detach"}, Words{"explain"}, Words{"watch"}, Words{"threads"},
        Words{"set", "--cpu", "5ms"}, Words{"dump", "-o", Path("none.tfin")}}) {
    const Outcome outcome = Tailfin(verb + Words{"--service", "shp"});
    EXPECT_EQ(outcome.status, 3) << verb[0];
    EXPECT_THAT(outcome.err, HasSubstr("near names: shop")) << verb[0];
  }
  EXPECT_EQ(Tailfin({"attach", "1", "--name", "shopd"}).status, 2);
}

TEST_F(Selectors, ARuleStandsThroughARestartUntilItIsDetached) {
  StartDaemon();
  MustRun({"attach", "--name", "shopd", "--wait", "--cpu", "5ms"});
  const auto first = StartAs("shopd");
  AwaitListed(first->pid(), ".state", "running");
  MustRun({"set", "--name", "shopd", "--label", "version=2"});
  StopDaemon();
  StartDaemon();
  const auto second = StartAs("shopd");
  for (const pid_t pid : {first->pid(), second->pid()}) {
    AwaitListed(pid, "[.state,.labels.version]", R"(["running","2"])");
    EXPECT_THAT(Listed(pid, ".settings"), HasSubstr("--cpu 5ms"));
  }

  MustRun({"detach", "--name", "shopd"});
  EXPECT_EQ(Ask({"ls"}, "[.processes[].state]|unique"), R"(["detached"])");
  EXPECT_EQ(Ask({"daemon", "status"}, ".rules"), "[]");
  first->Ask("forks 1 50");
  EXPECT_EQ(Ask({"ls"}, ".processes|length"), "2");
}

TEST_F(Selectors, OneMemberStaysDetachedUnderItsRule) {
  const auto first = StartAs("shopd");
  MustRun({"attach", "--name", "shopd"});
  MustRun({"detach", first->pid_text()});
  const auto second = StartAs("shopd");
  AwaitListed(second->pid(), ".state", "running");
  EXPECT_EQ(Listed(first->pid(), ".state"), "detached");
  MustRun({"attach", "--name", "shopd"});
  EXPECT_EQ(Listed(first->pid(), ".state"), "running");
}

TEST_F(Selectors, ATemporaryAttachLeavesWhatWasThereBefore) {
  const auto shell = StartShell();
  const pid_t known = Spawn(*shell, 0);
  MustRun({"attach", std::to_string(known), "--outside", "--cpu", "20ms"});
  Child attach({BuildPath("bin/tailfin"), "attach", "--tree", shell->pid_text(), "--cpu", "5ms",
                "-o", Path("tree.tfin")},
               Environment());
  WaitUntil("it has begun", [&] { return Listed(known, ".settings").starts_with("--cpu 5ms"); });
  const pid_t later = Spawn(*shell, 200);
  attach.Signal(SIGINT);
  EXPECT_EQ(attach.Finish().status, 0);
  EXPECT_GT(MillisOf(Recording::Load(Path("tree.tfin")), later, "Spend"), 150);
  EXPECT_THAT(Listed(known, ".state+.settings"), StartsWith("running--cpu 20ms"));
  EXPECT_EQ(Listed(later, ".state"), "detached");
  EXPECT_EQ(Ask({"daemon", "status"}, ".rules"), "[]");
}

TEST_F(Selectors, TheRuleOfACommandThatIsKilledEnds) {
  const auto shop = StartAs("shopd");
  StartDaemon();
  Child attach({BuildPath("bin/tailfin"), "attach", "--name", "shopd", "--duration", "10m"},
               Environment());
  AwaitListed(shop->pid(), ".state", "running");
  attach.Kill();
  AwaitListed(shop->pid(), ".state", "detached");
}

TEST_F(Selectors, EveryCommandTakesAServiceOrSeveralIds) {
  const auto one = StartAs("one"), two = StartAs("two"), other = StartAs("other");
  MustRun({"attach", one->pid_text(), two->pid_text(), "--label", "service=shop", "--outside"});
  MustRun({"attach", other->pid_text(), "--label", "service=mail", "--outside"});
  for (Child* child : {one.get(), two.get(), other.get()}) child->Ask("spend 100");
  for (const Words& which : {Words{"--service", "shop"}, Words{one->pid_text(), two->pid_text()}}) {
    EXPECT_EQ(Ask(Words{"ls"} + which, "[.processes[].name]"), R"(["one","two"])");
    EXPECT_EQ(Ask(Words{"threads"} + which, ".name"), "onetwo");
    EXPECT_EQ(Ask(Words{"explain"} + which, "type"), "array");
    EXPECT_THAT(MustRun(Words{"watch", "--duration", "1ms"} + which),
                AllOf(HasSubstr("2 processes"), HasSubstr("Spend")));
    MustRun(Words{"trigger"} + which + Words{"rss > 8G"});
    EXPECT_THAT(MustRun(Words{"trigger"} + which), ContainsRegex(two->pid_text() + " +0 +rss"));
  }
  EXPECT_EQ(Listed(other->pid(), ".triggers"), "[]");
  one->Finish();
  const Recording recording = Dump({"--service", "shop"});
  EXPECT_GT(MillisOf(recording, one->pid()), 90) << "a service has its dead too";
  EXPECT_EQ(MillisOf(recording, other->pid()), 0);
}

TEST_F(Selectors, AChangeOfLabelsBeginsAChunk) {
  const auto shop = StartAs("shopd");
  MustRun({"attach", shop->pid_text(), "--label", "version=1", "--label", "zone=a"});
  shop->Ask("spend 200");
  Dump({shop->pid_text()});
  MustRun({"set", shop->pid_text(), "--label", "version=2", "--label", "zone="});
  Dump({shop->pid_text()});
  shop->Ask("forks 0 0");
  shop->Ask("descend 3 100");
  Dump({shop->pid_text()});
  EXPECT_EQ(Listed(shop->pid(), ".labels"), R"({"version":"2"})");
  const auto rows = [&](const std::string& version) {
    return Ask({"view", "hot-methods", Path("dump.tfin"), "--label", "version=" + version},
               "[.[].method]");
  };
  EXPECT_THAT(rows("1"), AllOf(HasSubstr("Spend"), Not(HasSubstr("Descend"))));
  EXPECT_THAT(rows("2"), HasSubstr("Descend"));
}

TEST_F(Selectors, AGroupHasThoseThatAreMovedIntoItAndNotThoseThatLeave) {
  const std::string mounts = ReadWholeFile("/proc/self/mountinfo").value();
  const auto own = CgroupPlace::Find("", ReadCgroups(getpid()), mounts);
  const std::string id(64, 'a');
  const std::string slice =
      fmt::format("/{}.slice", Path("").substr(Path("").rfind("tailfin"), 19));
  const std::string unit = slice + "/shop-eu.service",
                    container = slice + "/libpod-" + id + ".scope";
  std::error_code refused;
  if (!own || !std::filesystem::create_directories(own->folder + unit, refused))
    GTEST_SKIP() << "this user cannot make a cgroup of version 2";
  std::filesystem::create_directory(own->folder + container);
  const auto move = [&](pid_t pid, const std::string& group) {
    std::ofstream(own->folder + group + "/cgroup.procs") << pid;
  };
  {
    MustRun({"attach", "--cgroup", own->folder + unit + '/', "--label", "by=cgroup"});
    MustRun({"attach", "--unit", "shop-*", "--wait", "--label", "service=shop"});
    MustRun({"attach", "--container", id.substr(0, 12), "--wait", "--label", "service=box"});
    Child shell({"sh", "-c", R"(while read -r l; do eval "$l"; done)", spender_});
    move(shell.pid(), unit);
    AwaitListed(shell.pid(), ".labels", R"({"by":"cgroup","service":"shop"})");
    // As a container's runtime does.
    const pid_t boxed = std::stoi(
        shell.Ask(fmt::format(R"(sh -c 'echo $$; echo $$ >{}{}/cgroup.procs; exec sleep 600' &)",
                              own->folder, container)));
    AwaitListed(boxed, "[.name,.container,.labels]",
                fmt::format(R"(["sleep","{}",{{"service":"box"}}])", id));
    EXPECT_EQ(Ask({"ls", "--container", "aaaaaa"}, "[.processes[].pid]"),
              fmt::format("[{}]", boxed));
    kill(boxed, SIGKILL);
    shell.Ask("wait; echo");
  }
  for (const std::string& group : {unit, container, slice})
    EXPECT_EQ(rmdir((own->folder + group).c_str()), 0) << group;
}

TEST_F(Selectors, ArgumentsAreRecordedOnlyOnRequest) {
  std::ofstream(Path("nightly-job.sh")) << "echo ready; read -r line\n";
  Child job({"sh", Path("nightly-job.sh"), "--password", "hunter2"});
  job.ReadLine();
  MustRun({"attach", "--name", "nightly-job"});
  EXPECT_EQ(Listed(job.pid(), "[.name,.program]"), R"(["nightly-job.sh","sh"])");
  Dump({job.pid_text()});
  EXPECT_THAT(MustRun({"print", Path("dump.tfin"), "--json"}) + MustRun({"ls", "--json"}),
              Not(HasSubstr("hunter2")));
  MustRun({"set", job.pid_text(), "--arguments"});
  const std::vector<Event> events = Dump({job.pid_text()}).OfType("tailfin.ProcessArguments");
  ASSERT_THAT(events, SizeIs(1));
  EXPECT_THAT(events[0].fields.at("arguments"), EndsWith("nightly-job.sh --password hunter2"));
}

}  // namespace
}  // namespace tailfin::testing
