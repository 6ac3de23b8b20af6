// The host-wide daemon, with no more capabilities and system calls than its systemd unit leaves it.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <sstream>

#include "tests/scenario/confined/system_calls.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

// The values of all lines with this key.
std::string UnitSetting(const std::string& key) {
  std::istringstream lines(ReadWholeFile(SourcePath("packaging/tailfind.service")).value());
  std::string values;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key + '=')) values += line.substr(key.size() + 1) + ' ';
  }
  return values;
}

// CAP_SYS_ADMIN would hide the lack of others, so it is left out unless the kernel insists on it.
Words WithCapabilitiesOfUnit() {
  const bool needs_admin =
      std::stoi(ReadWholeFile("/proc/sys/kernel/perf_event_paranoid").value_or("0")) > 2;
  std::string option = "--bounding-set=-all";
  std::istringstream names(UnitSetting("CapabilityBoundingSet"));
  for (std::string name; names >> name;) {
    if (needs_admin || name != "CAP_SYS_ADMIN") option += ",+" + name.substr(4);
  }
  return {"setpriv", option, "--inh-caps=-all", "--pdeathsig=keep"};
}

class UnderTheUnit : public Test {
 protected:
  void SetUp() override {
    if (!CanChangeUser()) GTEST_SKIP() << "only root can run the host-wide daemon";
    fs::permissions(sandbox_.Path(""), fs::perms(0755));
    for (const char* file :
         {"lib/libtailfin.so", "tests/stacks/stacks_workload", "tests/programs.jar"}) {
      fs::copy(BuildPath(file), sandbox_.Path(""));
    }
    ASSERT_EQ(RunCommand({"chmod", "-R", "a+rX", sandbox_.Path("")}).status, 0);
    // Like the folder of Prometheus's node exporter, it belongs to another user.
    fs::create_directory(sandbox_.Path("metrics"));
    ASSERT_EQ(chown(sandbox_.Path("metrics").c_str(), kBob, kBob), 0);
    StartDaemon();
  }

  void TearDown() override {
    if (daemon_) EndDaemon(SIGTERM);
  }

  void StartDaemon() {
    daemon_.emplace(
        WithCapabilitiesOfUnit() + ReportingOthers(calls_, sandbox_.Path("calls")) +
            Words{BuildPath("bin/tailfind"), "--system", "--rotate", "1s", "--metrics", metrics_},
        sandbox_.Environment());
    WaitUntil("the daemon listens", [&] {
      return sandbox_.Tailfin({"daemon", "status"}).status == 0;
    });
  }

  void EndDaemon(int signal) {
    daemon_->Signal(signal);
    const Outcome outcome = daemon_->Finish();
    daemon_.reset();
    EXPECT_EQ(outcome.status, signal == SIGTERM ? 0 : 128 + signal) << outcome;
    EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
    std::set<std::string> refused;
    for (const ReportedCall& call : ReadReport(sandbox_.Path("calls"))) refused.insert(call.name);
    EXPECT_THAT(refused, IsEmpty()) << "the unit's SystemCallFilter lacks these";
  }

  std::vector<Event> Dump(const std::string& what, const std::string& type) const {
    sandbox_.MustRun({"dump", what, "-o", sandbox_.Path("dump.tfin")});
    return Recording::Load(sandbox_.Path("dump.tfin")).OfType(type);
  }

  static auto HasStackWith(const std::string& frame) {
    return Contains(Field(&Event::stack, Contains(HasSubstr(frame))));
  }

  const Calls calls_ = CallsOfSystemd(UnitSetting("SystemCallFilter"));
  Sandbox sandbox_;
  const std::string workload_ = sandbox_.Path("stacks_workload");
  const std::string metrics_ = sandbox_.Path("metrics/tailfin.prom");
  std::optional<Child> daemon_;
};

TEST_F(UnderTheUnit, ItSamplesProcessorsWhereverRootCan) {
  const Sandbox unconfined;
  unconfined.MustRun({"daemon", "start"});
  for (const char* mark : {"home/passive", "home/agents/passive"}) {
    EXPECT_EQ(fs::exists(sandbox_.Path(mark)), fs::exists(unconfined.Path("home/passive"))) << mark;
  }
  daemon_->Signal(SIGHUP);
  WaitUntil("it has written its metrics", [&] { return fs::exists(metrics_); });
}

TEST_F(UnderTheUnit, ItRecordsAnotherUsersProcessThroughARestartToItsCrash) {
  Child child(As(kAlice) + Words{"prlimit", "--core=0", "env",
                                 "LD_PRELOAD=" + sandbox_.Path("libtailfin.so"), workload_},
              sandbox_.Environment());
  child.Ask("recurse 1");
  EXPECT_THAT(Dump(child.pid_text(), "jdk.ExecutionSample"), HasStackWith("workload::Spin"));
  EndDaemon(SIGKILL);
  StartDaemon();
  WaitUntil("it samples again", [&] {
    child.Ask("realigned");
    return Value(Dump(child.pid_text(), "jdk.ExecutionSample"),
                 HasStackWith("workload::Realigned"));
  });

  child.Signal(SIGSEGV);
  WaitUntil("it has ended", [&] { return !Dump(child.pid_text(), "tailfin.ProcessEnd").empty(); });
  EXPECT_EQ(Dump(child.pid_text(), "tailfin.ProcessEnd").at(0).Number("status"), SIGSEGV);
  EXPECT_THAT(Dump(child.pid_text(), "tailfin.FatalSignal"), HasStackWith("main"));
}

TEST_F(UnderTheUnit, ItTracesAndTakesSnapshotsOfAProcessThatCannotSeeItsFolder) {
  if (RunCommand({"unshare", "--mount", "true"}).status != 0) GTEST_SKIP() << "no mount namespaces";
  const Words hiding{"unshare",
                     "--mount",
                     "sh",
                     "-ec",
                     R"(mount -t tmpfs none "$0"; mount -t tmpfs none /dev/shm; exec "$@")",
                     sandbox_.Path("home")};
  Child child(hiding + As(kAlice) + Words{workload_});
  child.Ask("nothing");
  fs::remove(workload_);
  sandbox_.MustRun({"attach", child.pid_text(), "--wall", "10ms", "--trace", "workload::Spin",
                    "--trigger", "workload::Spin returns --after 1ms --do snapshot,threads,heap"});
  child.Ask("recurse 1");
  WaitUntil("the snapshot is taken", [&] {
    return sandbox_.Tailfin({"dump", "s1", "-o", sandbox_.Path("s1.tfin")}).status == 0;
  });
  EXPECT_THAT(Dump(child.pid_text(), "jdk.MethodTrace"), Not(IsEmpty()));
  EXPECT_THAT(Dump(child.pid_text(), "tailfin.MemoryRegion"), Not(IsEmpty()));
  WaitUntil("it is seen waiting", [&] {
    return Value(Dump(child.pid_text(), "tailfin.WallSample"), HasStackWith("main"));
  });
  sandbox_.MustRun({"rm", "s1"});
}

TEST_F(UnderTheUnit, ItReadsTheJfrFilesOfAnotherUsersJvm) {
  if (RunCommand(As(kAlice) + Words{"test", "-x", JdkTool("java")}).status != 0) {
    GTEST_SKIP() << "the JDK is in a private folder";
  }
  Child jvm(
      As(kAlice) + Words{JdkTool("java"), "-Xmx64m", "-XX:-UsePerfData",
                         "-agentpath:" + sandbox_.Path("libtailfin.so") + "=jdk-events=default",
                         "-cp", sandbox_.Path("programs.jar"), "programs.Target"},
      sandbox_.Environment());
  ASSERT_EQ(jvm.ReadLine(), "ready");
  WaitUntil("JFR's events arrive", [&] { return !Dump(jvm.pid_text(), "jdk.CPULoad").empty(); });
  EXPECT_EQ(jvm.Finish().status, 0);
}

}  // namespace
}  // namespace tailfin::testing
