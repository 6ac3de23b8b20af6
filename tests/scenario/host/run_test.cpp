#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <numeric>
#include <set>

#include "common/process/procfs.hpp"
#include "tests/scenario/host/host_fixture.hpp"

namespace tailfin::testing {
namespace {

// Those with an event, or a sample with this frame.
std::set<uint32_t> Processes(const Recording& recording, const std::string& frame = "") {
  std::set<uint32_t> pids;
  for (const Event& event : recording.events) {
    if (frame.empty() || event.HasFrame(frame)) pids.insert(event.pid);
  }
  pids.erase(0);  // It stands for CPU time that belongs to none of them.
  return pids;
}

std::vector<Descriptor> WatchChildren(const Child& parent) {
  std::istringstream list(
      ReadWholeFile("/proc/" + parent.pid_text() + "/task/" + parent.pid_text() + "/children")
          .value_or(""));
  std::vector<Descriptor> children;
  for (pid_t pid = 0; list >> pid;) children.push_back(OpenPidfd(pid));
  return children;
}

using Running = HostTest;

TEST_F(Running, InputOutputAndStatusAreTheCommands) {
  Child run(RunWords({}, {"sh", "-c", "cat; ls /proc/self/fd; exit 9"}));
  EXPECT_EQ(run.Ask("hello"), "hello");
  const Outcome outcome = run.Finish();
  EXPECT_EQ(outcome.out, RunCommand({"sh", "-c", "cat; ls /proc/self/fd; exit 9"}).out);
  EXPECT_EQ(outcome.status, 9);
}

TEST_F(Running, TheCommandInheritsTheCallersSignalState) {
  const Words show{"grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"};
  const Words ignoring{"env", "--ignore-signal=HUP,CHLD"};
  EXPECT_EQ(RunCommand(ignoring + RunWords({}, Words{"env", "-u", "LD_PRELOAD"} + show)).out,
            RunCommand(ignoring + show).out);
}

TEST_F(Running, HasTheStatusesOfAShell) {
  EXPECT_EQ(RunCommand(RunWords({}, {sandbox_.Path("missing")})).status, 127);
  EXPECT_EQ(RunCommand(RunWords({}, {sandbox_.Path("")})).status, 126);
  EXPECT_EQ(sandbox_.Tailfin({"run", "-o", sandbox_.Path("no/folder.tfin"), "--", "true"}).status,
            125);
}

TEST_F(Running, TheCommandsOptionsAreItsOwnWithoutTwoDashes) {
  const Outcome outcome = sandbox_.Tailfin(
      {"run", "--cpu", "5ms", "-o", file_, "--leaks", "echo", "-o", "x.csv", "--cpu", "--", "y"});
  EXPECT_EQ(outcome.out, "-o x.csv --cpu -- y\n") << outcome;
  EXPECT_EQ(RunCommand(RunWords({"--values", "off"}, {"echo", "hi"})).out, "hi\n");
}

TEST_F(Running, WritesItsFileThoughItsMessagesCannotBeWritten) {
  // The last is a pipe whose reader has gone. `env -i` causes a message before the file is written.
  for (const char* script :
       {R"("$@" >&- 2>&-)", R"("$@" 2>/dev/full)", R"(exec 2> >(:); wait $!; "$@")"}) {
    const Words shell{"bash", "-c", script, "bash"};
    EXPECT_EQ(RunCommand(shell + RunWords({}, {"env", "-i", "/bin/true"})).status, 0) << script;
    EXPECT_EQ(sandbox_.Tailfin({"verify", file_}).status, 0) << script;
    std::filesystem::remove(file_);
  }
}

TEST_F(Running, DoesNotMissAProgramThatOnlyRunsAnother) {
  const Outcome outcome = Record({}, {"env", "nice", "true"}).outcome;
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("not recorded")));
}

TEST_F(Running, TellsEachNoticeOnce) {
  const Outcome outcome =
      RunCommand(RunWords({"--trace", "vfork,libabsent.so:f"}, {"sh", "-c", "ls; ls"}));
  for (const char* notice : {"vfork is not traced", "'libabsent.so:f'"}) {
    EXPECT_THAT(outcome.err, HasSubstr(notice));
    EXPECT_EQ(outcome.err.find(notice), outcome.err.rfind(notice)) << outcome;
  }
  EXPECT_EQ(outcome.status, 125) << "an item has matched nothing";
}

TEST_F(Running, WritesItsFileWhenInterruptedOrTheCommandIsKilled) {
  for (const int signal : {SIGINT, SIGTERM, SIGKILL}) {
    Child run(RunWords({}, {host_}));
    run.Ask("spin:100");
    const std::vector<Descriptor> children = WatchChildren(run);
    signal == SIGKILL ? run.WriteLine("raise:9") : run.Signal(signal);
    WaitUntil("the command ends", [&] { return IsReadable(children.at(1)); });
    EXPECT_EQ(run.Finish().status, 128 + signal);
    EXPECT_TRUE(IsReadable(children.at(0))) << "the daemon is left";
    EXPECT_GT(CpuMillis(Recording::Load(file_), "Spin"), 50);
    std::filesystem::remove(file_);
  }
}

TEST_F(Running, LeavesNoDaemonOrFolderIfItIsKilledAndTheCommandGoesOn) {
  const std::string folder = sandbox_.Path("tmp");
  std::filesystem::create_directory(folder);
  Child run(RunWords({}, {host_}), {"TMPDIR=" + folder});
  run.Ask("spin:20");
  const std::vector<Descriptor> children = WatchChildren(run);
  run.Signal(SIGKILL);
  WaitUntil("the daemon ends", [&] { return IsReadable(children.at(0)); });
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  EXPECT_EQ(run.Ask("spin:20"), "ok");
  run.Finish();
}

TEST_F(Running, ParallelRunsDoNotMix) {
  const std::string other_file = sandbox_.Path("other.tfin");
  Child other({tailfin_, "run", "-o", other_file, "--", host_}, sandbox_.Environment());
  other.Ask("kernel:50");
  EXPECT_EQ(Processes(Record({}, {host_, "spin:50"}).recording).size(), 1);
  other.Finish();
  EXPECT_EQ(Processes(Recording::Load(other_file)).size(), 1);
  EXPECT_EQ(CpuMillis(Recording::Load(other_file), "Spin"), 0);
}

TEST_F(Running, RecordsEveryProcessOfABuild) {
  const auto [outcome, recording] = Record(
      {}, {"sh", "-c", "i=0; while [ $i -lt 50 ]; do $0 spin:10; i=$((i+1)); done; exit 3", host_});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, ::testing::Not(HasSubstr("not recorded")));
  EXPECT_EQ(Processes(recording).size(), 51);
  EXPECT_NEAR(CpuMillis(recording, "Spin"), 500, 180);
}

TEST_F(Running, EachKindOfChildHasItsOwnStream) {
  const auto [outcome, recording] = Record({}, {host_, "family"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(Processes(recording, "Spin").size(), 4);
}

TEST_F(Running, AChildThatCannotHaveTheLoadersLockIsStillSampled) {
  const auto [outcome, recording] = Record(kAgentSamples, {host_, "fork-under-lock"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(Notices(recording), HasSubstr("loader's lock"));
  EXPECT_GT(CpuMillis(recording, "Spin"), 50);
}

TEST_F(Running, NoTimerOrSignalOutlivesExec) {
  const Outcome outcome = Record({"--cpu", "100us"}, {host_, "block", "spin:8", "--", static_host_,
                                                      "spin:50", "count-handlers", "timers"})
                              .outcome;
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, ::testing::EndsWith("ok\n0\n0\n"));
}

// The CPU time of a fork drifts by a factor of three with the load on the machine's memory. So a
// plain and a recorded process take turns, fork by fork, and every fork counts.
TEST_F(Running, ALargeProcessForksAsFastAsEver) {
  const std::string touch =
      "touch:" + std::to_string(Scale("TAILFIN_TEST_FORK_MEGABYTES", 200) * 256);
  Child plain({host_});
  plain.Ask(touch);
  for (const Words& settings : {Words{}, kAgentSamples}) {
    Child recorded(RunWords(settings, {host_}), sandbox_.Environment());
    recorded.Ask(touch);
    std::vector<double> usual, now;
    for (int fork = 0; fork < 50; ++fork) {
      usual.push_back(std::stod(plain.Ask("fork")) / 1e6);
      now.push_back(std::stod(recorded.Ask("fork")) / 1e6);
    }
    EXPECT_EQ(recorded.Finish().status, 0);
    EXPECT_GT(CpuMillis(Recording::Load(file_)), 0);

    const auto mean = [](const auto& times) {
      return std::reduce(times.begin(), times.end()) / 50;
    };
    fmt::print("a fork takes {:.1f} ms plain and {:.1f} recorded; the slowest {:.1f} and {:.1f}\n",
               mean(usual), mean(now), std::ranges::max(usual), std::ranges::max(now));
    EXPECT_LT(mean(now), 1.5 * mean(usual));
    EXPECT_LT(std::ranges::max(now), 3 * std::ranges::max(usual));
  }
}

TEST_F(Running, TheHostMayCloseEverythingAndLeaveItsMainThread) {
  const auto [outcome, recording] =
      Record({"--cpu", "1ms"}, {host_, "close-all", "leave-main:300"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_GT(CpuMillis(recording), 250);
}

TEST_F(Running, TheHostMayEnterNamespaces) {
  if (RunCommand({"unshare", "-Urmpf", "true"}).status != 0) GTEST_SKIP() << "no user namespaces";
  Child other({"unshare", "-Urm", host_});
  other.Ask("cpu");
  for (const Words& enter :
       {Words{"unshare", "-Ur"}, Words{"unshare", "-Urmpf", "--mount-proc"},
        Words{"nsenter", "-U", "-m", "--preserve-credentials", "-t", other.pid_text()}}) {
    const auto [outcome, recording] = Record({}, enter + Words{host_, "spin:100"});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(CpuMillis(recording, "Spin"), 50) << enter[1];
  }
}

TEST_F(Running, TheHostMayChangeItsUser) {
  const Words change{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "true"};
  if (RunCommand(change).status != 0) GTEST_SKIP() << "only root can";
  EXPECT_EQ(Record({}, change).outcome.status, 0);
}

TEST_F(Running, ABuildAndJavacGoInOneFileThatTheJdkReads) {
  const std::string script =
      "cd $0 && CCACHE_DISABLE=1 c++ -std=c++20 -I $1 -c $1/common/base/error.cpp && "
      "$2 -d . $1/tests/programs/java/Workloads.java";
  const auto [outcome, recording] =
      Record({"--wall", "50ms"},
             {"sh", "-c", script, sandbox_.Path(""), SourcePath(""), JdkTool("javac")});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(recording.OfType("tailfin.FatalSignal"), ::testing::IsEmpty());
  EXPECT_GT(Total(recording, "tailfin.WallSample", "wallTime", "java.lang.*"), 0);
  const std::string converted = sandbox_.Path("build.jfr");
  sandbox_.MustRun({"convert", file_, "-o", converted});
  const Outcome printed = RunCommand({JdkTool("jfr"), "print", "--events", kCpuSample, converted});
  EXPECT_EQ(printed.status, 0) << printed.err;
  for (const char* text : {"cc1plus", "com.sun.tools.javac"}) {
    EXPECT_NE(printed.out.find(text), std::string::npos) << text;
  }
}

}  // namespace
}  // namespace tailfin::testing
