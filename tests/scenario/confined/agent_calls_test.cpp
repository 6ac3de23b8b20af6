// Seccomp filters are judged by sandbox::kAgentCalls. These tests watch what the agent really
// calls, and name each call that the list lacks.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <map>

#include "common/process/procfs.hpp"
#include "common/process/sandbox/agent_calls.hpp"
#include "tests/scenario/confined/system_calls.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kNotRoot = "only root can read another process's filter";

// A program that answers each line of its input.
struct Host {
  Words command;
  Words work;
  std::string busy_function;
  bool is_java = false;
};

Host NativeHost() {
  return {{BuildPath("tests/stacks/stacks_workload")},
          {"thread", "load " + BuildPath("tests/stacks/libstacks_red.so"), "work red", "unload"},
          "workload::Spin"};
}

Host JavaHost(const Words& options = {}) {
  Words java{JdkTool("java"), "-Xmx128m", "-XX:-UsePerfData", "-cp",
             BuildPath("tests/programs.jar")};
  if (JdkVersion() >= 21) java.emplace_back("-XX:+EnableDynamicAgentLoading");
  return {java + options + Words{"programs.Target"},
          {"spin 100", "allocate 50"},
          "programs.Workloads.spin",
          true};
}

Words EveryFeature(const Host& host) {
  const Words java{"--jdk-events", "default", "--profile", "programs.Workloads.allocate"};
  return Words{"--cpu",
               "1ms",
               "--wall",
               "10ms",
               "--alloc",
               "4k",
               "--leaks",
               "--lock",
               "1ms",
               "--trace",
               host.busy_function,
               "--values",
               "--callers",
               "--trigger",
               host.busy_function + " returns --do stack,threads,heap"} +
         (host.is_java ? java : Words{});
}

class Sandboxed : public Test {
 protected:
  std::unique_ptr<Child> Start(const Words& launcher, const Host& host) const {
    auto child = std::make_unique<Child>(launcher + host.command, sandbox_.Environment());
    host.is_java ? child->ReadLine() : child->Ask("nothing");
    return child;
  }

  static void Work(Child& child, const Host& host) {
    for (const std::string& line : host.work) child.Ask(line);
  }

  void ExpectSamples(const Child& child, const Host& host) const {
    sandbox_.MustRun({"dump", child.pid_text(), "-o", sandbox_.Path("dump.tfin")});
    EXPECT_THAT(Recording::Load(sandbox_.Path("dump.tfin")).OfType("jdk.ExecutionSample"),
                Contains(Field(&Event::stack, Contains(HasSubstr(host.busy_function)))));
  }

  static bool HasAgent(const Child& child) {
    const std::string maps = ReadWholeFile("/proc/" + child.pid_text() + "/maps").value_or("");
    return maps.find("/memfd:tailfin") != std::string::npos;
  }

  // `launcher` gives the host a filter, under which it must take the agent and live.
  void ExpectAttachToWork(const Words& launcher, const Host& host, const Words& settings,
                          const Words& cli_launcher = {}) const {
    const auto child = Start(launcher, host);
    const Outcome attach = RunCommand(
        cli_launcher + Words{BuildPath("bin/tailfin"), "attach", child->pid_text()} + settings,
        sandbox_.Environment());
    ASSERT_EQ(attach.status, 0) << attach;
    Work(*child, host);
    EXPECT_TRUE(HasAgent(*child)) << attach;
    ExpectSamples(*child, host);
    sandbox_.MustRun({"detach", child->pid_text()});
    EXPECT_EQ(child->Finish().status, 0);
  }

  void ExpectNoAgent(const Words& launcher, const Host& host, const Words& cli_launcher) const {
    const auto child = Start(launcher, host);
    const Outcome attach =
        RunCommand(cli_launcher + Words{BuildPath("bin/tailfin"), "attach", child->pid_text()},
                   sandbox_.Environment());
    EXPECT_THAT(attach.err, AllOf(HasSubstr("sampled from outside"), HasSubstr("seccomp")));
    Work(*child, host);
    EXPECT_FALSE(HasAgent(*child));
    EXPECT_EQ(child->Finish().status, 0);
  }

  static Words KillingFor(int call) {
    return {BuildPath("tests/stacks/stacks_victim"), "kills", std::to_string(call)};
  }

  // A command that has a filter itself can read none, like an ordinary user.
  const Words unable_to_read_ = KillingFor(SYS_reboot) + KillingFor(SYS_reboot);
  Sandbox sandbox_;
};

TEST_F(Sandboxed, AJvmThatPerfEventsWouldKillLives) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  ExpectAttachToWork(KillingFor(SYS_perf_event_open), JavaHost(), {"--cpu", "1ms"});
}

TEST_F(Sandboxed, AJvmWithAHarmlessFilterKeepsItsPerfEvents) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  if (sandbox_.MustRun({"doctor"}).find("perf_event_open") != std::string::npos) {
    GTEST_SKIP() << "perf events are denied";
  }
  const auto jvm = Start(KillingFor(SYS_reboot), JavaHost());
  sandbox_.MustRun({"attach", jvm->pid_text(), "--counter", "page-faults:1"});
  jvm->Ask("allocate 100");
  sandbox_.MustRun({"dump", jvm->pid_text(), "-o", sandbox_.Path("dump.tfin")});
  EXPECT_THAT(Recording::Load(sandbox_.Path("dump.tfin")).OfType("tailfin.CounterSample"),
              Contains(Field(&Event::stack, Contains("programs.Workloads.allocate"))));
}

TEST_F(Sandboxed, AJvmThatListensTriesOutAFilterThatCannotBeRead) {
  sandbox_.MustRun({"daemon", "start"});
  const Host host = JavaHost({"-XX:+StartAttachListener"});
  ExpectAttachToWork(KillingFor(SYS_perf_event_open), host, {"--cpu", "1ms"}, unable_to_read_);
  ExpectNoAgent(KillingFor(SYS_memfd_create), host, unable_to_read_);
}

// It is HotSpot itself that calls chown, as it begins to listen.
TEST_F(Sandboxed, AJvmThatAttachingWouldKillIsSampledFromOutside) {
  sandbox_.MustRun({"daemon", "start"});
  ExpectNoAgent(KillingFor(SYS_memfd_create), JavaHost(), {});
  ExpectNoAgent(KillingFor(SYS_chown), JavaHost(), {});
  ExpectNoAgent(KillingFor(SYS_chown), JavaHost(), unable_to_read_);
}

TEST_F(Sandboxed, ANativeSystemServiceTakesEveryFeature) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  const Words service = AllowingOnly(CallsOfSystemd("@system-service"));
  for (const Words& settings : {Words{}, EveryFeature(NativeHost())}) {
    ExpectAttachToWork(service, NativeHost(), settings);
  }
}

TEST_F(Sandboxed, AJavaSystemServiceTakesEveryFeature) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  ExpectAttachToWork(AllowingOnly(CallsOfSystemd("@system-service")), JavaHost(),
                     EveryFeature(JavaHost()));
}

class AgentCalls : public Sandboxed {
 protected:
  using Counts = std::map<std::string, int>;

  // perf_event_open is checked apart from the list.
  Words Watching(bool attaches_to_jvm = false) const {
    Calls listed(sandbox::kAgentCalls.begin(), sandbox::kAgentCalls.end());
    listed.insert(SYS_perf_event_open);
    if (attaches_to_jvm)
      listed.insert(sandbox::kJvmAttachCalls.begin(), sandbox::kJvmAttachCalls.end());
    return ReportingOthers(listed, sandbox_.Path("calls"));
  }

  static Words Preloading(const Words& settings) {
    const int filters = std::stoi(ProcessStatus::Read(getpid()).Field("Seccomp_filters")) + 1;
    std::string text = fmt::format("--checked-filters {0} --checked-perf-filters {0}", filters);
    for (const std::string& word : settings) text += " '" + word + "'";
    return {"LD_PRELOAD=" + BuildPath("lib/libtailfin.so"), "TAILFIN_SETTINGS=" + text};
  }

  Counts CountUnlisted(const std::string& thread_prefix = "") const {
    Counts counts;
    for (const ReportedCall& call : ReadReport(sandbox_.Path("calls"))) {
      if (call.thread.starts_with(thread_prefix)) ++counts[call.name];
    }
    return counts;
  }

  Counts CountInPlainRun(const Host& host) const {
    const auto child = Start(Watching() + Words{"env"}, host);
    Work(*child, host);
    EXPECT_EQ(child->Finish().status, 0);
    Counts counts = CountUnlisted();
    EXPECT_GT(counts["execve"], 0) << "the report has the host's own calls";
    return counts;
  }

  // A native host makes the same calls in every run, so even one more of them is the agent's.
  void ExpectNoneBeyond(Counts plain, bool compares_counts) const {
    Words missing;
    for (const auto& [name, count] : CountUnlisted()) {
      if (compares_counts ? count > plain[name] : plain[name] == 0) missing.push_back(name);
    }
    EXPECT_THAT(missing, IsEmpty()) << "common/process/sandbox/agent_calls.hpp lacks these";
  }

  void ExpectOnlyListedCalls(const Host& host, const Words& settings, const std::string& level,
                             bool attaches) const {
    const Counts plain = CountInPlainRun(host);
    const auto child = Start(Watching(attaches && host.is_java) + Words{"env"} +
                                 (attaches ? Words{} : Preloading(settings)),
                             host);
    if (attaches) sandbox_.MustRun(Words{"attach", child->pid_text()} + settings);
    Work(*child, host);
    EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), HasSubstr(R"("level":")" + level));
    ExpectSamples(*child, host);
    if (geteuid() == 0) sandbox_.MustRun({"set", child->pid_text(), "--alloc", "64k"});
    sandbox_.MustRun({"detach", child->pid_text()});
    EXPECT_EQ(child->Finish().status, 0);
    ExpectNoneBeyond(plain, !host.is_java);
    EXPECT_THAT(CountUnlisted("tailfin"), IsEmpty()) << "on the agent's own threads";
  }
};

class NativeAgentCalls : public AgentCalls, public WithParamInterface<std::string> {
 protected:
  // A daemon without BPF leaves the sampling to the agent.
  void SetUp() override {
    const Words launcher = GetParam() == "sampling" ? KillingFor(SYS_bpf) : Words{};
    ASSERT_EQ(RunCommand(launcher + Words{BuildPath("bin/tailfin"), "daemon", "start"},
                         sandbox_.Environment())
                  .status,
              0);
    if (GetParam() == "passive" && !std::filesystem::exists(sandbox_.Path("home/passive"))) {
      GTEST_SKIP() << "the daemon may not sample whole processors here";
    }
  }

  const Words settings_ = GetParam() == "full" ? EveryFeature(NativeHost()) : Words{};
};

TEST_P(NativeAgentCalls, AreListedFromALaunchOn) {
  ExpectOnlyListedCalls(NativeHost(), settings_, GetParam(), false);
}

TEST_P(NativeAgentCalls, AreListedFromAnAttachOn) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  ExpectOnlyListedCalls(NativeHost(), settings_, GetParam(), true);
}

TEST_P(NativeAgentCalls, AreListedThroughAForkAnExecAndACrash) {
  const Words script{"sh", "-c", "ulimit -c 0; (:); /bin/true; kill -SEGV $$"};
  const auto run = [&](const Words& variables) {
    return RunCommand(Watching() + Words{"env"} + variables + script, sandbox_.Environment())
        .status;
  };
  ASSERT_EQ(run({}), 128 + SIGSEGV);
  const Counts plain = CountUnlisted();
  ASSERT_EQ(run(Preloading(settings_)), 128 + SIGSEGV);
  ExpectNoneBeyond(plain, false);
  sandbox_.MustRun({"dump", "--all", "-o", sandbox_.Path("all.tfin")});
  EXPECT_THAT(Recording::Load(sandbox_.Path("all.tfin")).OfType("tailfin.FatalSignal"), SizeIs(1));
}

INSTANTIATE_TEST_SUITE_P(, NativeAgentCalls, Values("passive", "sampling", "full"),
                         [](const auto& info) { return info.param; });

TEST_F(AgentCalls, InAJvmAreListedFromALaunchOn) {
  sandbox_.MustRun({"daemon", "start"});
  ExpectOnlyListedCalls(JavaHost(), EveryFeature(JavaHost()), "full", false);
}

TEST_F(AgentCalls, InAJvmAreListedFromAnAttachOn) {
  if (geteuid() != 0) GTEST_SKIP() << kNotRoot;
  ExpectOnlyListedCalls(JavaHost(), EveryFeature(JavaHost()), "full", true);
}

}  // namespace
}  // namespace tailfin::testing
