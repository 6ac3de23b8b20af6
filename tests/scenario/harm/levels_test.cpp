#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "common/process/procfs.hpp"
#include "format/wire/link.hpp"
#include "tests/scenario/harm/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::Not;

// What the kernel says that a process has.
struct Holdings {
  explicit Holdings(const std::string& pid)
      : status(ProcessStatus::Read(std::stoi(pid))),
        timers(ReadWholeFile("/proc/" + pid + "/timers").value()),
        maps(ReadWholeFile("/proc/" + pid + "/maps").value()),
        descriptors(ListNumbers("/proc/" + pid + "/fd").size()) {}

  int64_t Number(const char* field) const { return std::stoll(status.Field(field)); }
  // glibc keeps its own handlers, of signals 32 and 33, once there has been a thread.
  uint64_t CaughtSignals() const {
    return std::stoull(status.Field("SigCgt"), nullptr, 16) & ~(uint64_t{1} << 32);
  }

  ProcessStatus status;
  std::string timers, maps;
  size_t descriptors;
};

class Level : public HarmTest {
 protected:
  bool IsPassive() const { return std::filesystem::exists(Path("home/") + wire::kPassiveMark); }
  size_t CountEvents(const std::string& pid, const std::string& type) const {
    MustRun({"dump", pid, "-o", Path("out.tfin")});
    return Recording::Load(Path("out.tfin")).OfType(type).size();
  }
};

TEST_P(Level, ByDefaultHasNoThreadAndTwoMebibytes) {
  constexpr int kThreads = 200;
  Child plain(Confined({host_})), recorded(Recorded({host_}), Environment());
  const std::string pid = recorded.Ask("pid");
  for (const int threads : {0, kThreads}) {
    for (Child* const child : {&plain, &recorded}) {
      child->Ask("idlers:" + std::to_string(threads));
      child->Ask("spin:50");
    }
    const Holdings without(plain.pid_text()), with(pid);
    EXPECT_EQ(with.Number("Threads"), without.Number("Threads"));
    EXPECT_EQ(with.descriptors, without.descriptors);
    EXPECT_LE(with.Number("VmSize") - without.Number("VmSize"), 2048 + 32 * threads);
    EXPECT_EQ(with.timers.empty(), IsPassive());
  }
  EXPECT_GT(CountEvents(pid, "jdk.ExecutionSample"), 0);
}

TEST_P(Level, SetRaisesItAndDetachGivesAllBack) {
  Child child(Confined({host_}));
  child.Ask("pid");
  const Holdings before(child.pid_text());
  for (int round = 0; round < 2; ++round) {
    Attach(child);
    EXPECT_EQ(Holdings(child.pid_text()).Number("Threads"), 1);
    MustRun({"set", child.pid_text(), "--cpu", "20ms"});
    MustRun({"set", child.pid_text(), "--trace", "Spin"});
    EXPECT_THAT(MustRun({"ls", "--json"}),
                ::testing::ContainsRegex("--cpu 20ms.*--trace Spin.*\"full\""));
    child.Ask("spin:1");
    MustRun({"detach", child.pid_text()});

    const Holdings after(child.pid_text());
    EXPECT_EQ(after.Number("Threads"), 1);
    EXPECT_EQ(after.timers, "");
    EXPECT_EQ(after.CaughtSignals(), before.CaughtSignals());
    EXPECT_THAT(after.maps, Not(HasSubstr("memfd:tailfin")));
    EXPECT_THAT(MustRun({"ls", "--json"}), HasSubstr(R"("state":"detached")"));
    EXPECT_EQ(CountEvents(child.pid_text(), "jdk.MethodTrace"), round + 1);
  }
  EXPECT_EQ(child.Finish().status, 0);
}

TEST_P(Level, WithoutPtraceSetSaysWhatToStartWith) {
  Child recorded(Recorded({host_}), Environment());
  const std::string pid = recorded.Ask("pid");
  const Words set{host_, "deny-ptrace", "--", tailfin_, "set", pid};
  const Outcome refused = RunCommand(set + Words{"--alloc", "1M"}, Environment());
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("tailfin run --alloc 1M -- COMMAND"));
  EXPECT_EQ(RunCommand(set + Words{"--cpu", "5ms"}, Environment()).status, 0);
  EXPECT_THAT(MustRun({"ls", "--json"}), HasSubstr("--cpu 5ms --wall auto --alloc off"));
}

TEST_P(Level, AFilterThatDoesNoHarmCostsNoSamples) {
  Child recorded(Recorded({host_, "deny-ptrace", "--", host_}), Environment());
  const std::string pid = recorded.Ask("pid");
  recorded.Ask("spin:100");
  EXPECT_THAT(Holdings(pid).maps, HasSubstr("memfd:tailfin"));
  EXPECT_GT(CountEvents(pid, "jdk.ExecutionSample"), 5);
}

TEST_P(Level, TheTimeOfAThreadThatNoHookSawIsNotLost) {
  const Outcome outcome =
      RunCommand(Recorded({host_, "pid", "spin:100", "unseen-thread:400"}), Environment());
  MustRun({"dump", outcome.out.substr(0, outcome.out.find('\n')), "-o", Path("out.tfin")});
  int64_t total = 0;
  for (const Event& event : Recording::Load(Path("out.tfin")).OfType("jdk.ExecutionSample"))
    total += event.Number("cpuTime");
  EXPECT_NEAR(total / 1e6, 500, 70);
}

TEST_P(Level, ChangesWhileAnotherThreadChangesItsUser) {
  for (int round = 0; round < 5; ++round) {
    Child child(Confined({host_}));
    child.Ask("change-user-often");
    Attach(child);
    MustRun({"set", child.pid_text(), "--lock", "1ms"});
    MustRun({"detach", child.pid_text()});
    EXPECT_EQ(child.Finish().status, 0);
  }
}

// The kernel limits the descriptors that a user has in flight, and each waiting agent has one.
TEST_P(Level, AStalledDaemonLetsFewAgentsWait) {
  const std::string status = MustRun({"daemon", "status", "--json"});
  const pid_t daemon = std::stoi(status.substr(status.find("\"pid\":") + 6));
  Child shell(
      Recorded({"sh", "-c", "echo; read x; for i in $(seq 400); do /bin/true; done; echo; read x"}),
      Environment());
  shell.ReadLine();
  kill(daemon, SIGSTOP);
  shell.Ask("");
  int waiting = 0;
  for (const int fd : ListNumbers(fmt::format("/proc/{}/fd", daemon))) {
    const std::string info =
        ReadWholeFile(fmt::format("/proc/{}/fdinfo/{}", daemon, fd)).value_or("");
    if (const size_t at = info.find("scm_fds:"); at != std::string::npos)
      waiting += std::stoi(info.substr(at + 8));
  }
  kill(daemon, SIGCONT);
  EXPECT_THAT(waiting, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(300)));
}

// The daemon may use perf events, but not sample the kernel.
TEST(Attach, GivesNoTimerToAnOlderThreadWhereTheDaemonCanSampleIt) {
  const Sandbox sandbox;
  const Words unprivileged =
      geteuid() == 0 ? Words{"setpriv", "--bounding-set=-perfmon,-bpf,-sys_admin"} : Words{};
  const Words tailfin = unprivileged + Words{BuildPath("bin/tailfin")};
  Child child(unprivileged + Words{BuildPath("programs/host")});
  child.Ask("spin:1");  // It binds the library calls, which takes a lot of stack.
  child.Ask("coroutine-thread:1024");
  const Outcome attached =
      RunCommand(tailfin + Words{"attach", child.pid_text()}, sandbox.Environment());
  ASSERT_EQ(attached.status, 0) << attached;
  child.Ask("wait:30");
  sandbox.MustRun({"dump", child.pid_text(), "-o", sandbox.Path("out.tfin")});
  EXPECT_EQ(Holdings(child.pid_text()).timers, "");
  EXPECT_GT(Recording::Load(sandbox.Path("out.tfin")).OfType("jdk.ExecutionSample").size(), 5);
  EXPECT_EQ(child.Finish().status, 0);
}

INSTANTIATE_TEST_SUITE_P(Levels, Level, ::testing::Values(kDefault, kWithoutPerf),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tailfin::testing
