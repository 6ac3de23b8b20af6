// Attaching to processes that cannot see our files: situations A2 to A5.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "common/process/procfs.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
namespace fs = std::filesystem;

const Words kNewUsers{"unshare", "--map-root-user"};

class Apart : public Test {
 protected:
  struct Place {
    Words launcher = geteuid() == 0 ? Words{} : kNewUsers;
    std::string tmp = "rw";
    std::string dev = "rw";
  };

  // The sandbox, and so the daemon's home, is 0700. The programs are beside it, for everybody.
  Apart() {
    fs::permissions(app_.Path(""), fs::perms(0755));
    fs::create_directory(app_.Path("root"));
    fs::copy(BuildPath("tests/stacks/stacks_workload"), app_.Path("workload"));
    fs::copy(BuildPath("tests/programs.jar"), app_.Path("programs.jar"));
    fs::copy(SourcePath("tests/scenario/containers/enter.sh"), app_.Path("enter.sh"));
    RunCommand({"chmod", "-R", "a+rX", app_.Path("")});
  }

  static Words Java(const std::string& folder, const Words& options = {}) {
    Words command{JdkTool("java"), "-Xmx128m", "-XX:-UsePerfData", "-cp", folder + "/programs.jar"};
    if (JdkVersion() >= 21) command.emplace_back("-XX:+EnableDynamicAgentLoading");
    return command + options + Words{"programs.Target"};
  }

  static bool MayTrace() {
    return geteuid() == 0 ||
           ReadWholeFile("/proc/sys/kernel/yama/ptrace_scope").value_or("0\n") == "0\n";
  }

  // False if this machine has no such namespaces for us.
  [[nodiscard]] bool Contain(const Place& place, const Words& command) {
    const Words unshare = place.launcher + Words{"unshare", "--mount",      "--pid",
                                                 "--net",   "--kill-child", "--mount-proc"};
    if (!MayTrace() || RunCommand(unshare + Words{"true"}).status != 0) return false;
    const std::string jdk = fs::path(JdkTool("java")).parent_path().parent_path();
    const bool is_java = std::ranges::count(command, JdkTool("java")) != 0;
    child_ = std::make_unique<Child>(
        unshare + Words{app_.Path("enter.sh"), app_.Path(""), is_java ? jdk : "/usr", place.tmp} +
            command,
        Words{"DEV_OPTIONS=" + place.dev});
    AwaitReady(is_java);
    pid_ = ChildOf(child_->pid_text());
    return true;
  }

  void Start(const Words& command, bool is_java) {
    child_ = std::make_unique<Child>(command);
    AwaitReady(is_java);
    pid_ = child_->pid_text();
  }

  void AwaitReady(bool is_java) {
    is_java_ = is_java;
    EXPECT_EQ(is_java ? child_->ReadLine() : child_->Ask("nothing"), is_java ? "ready" : "done");
  }

  static std::string ChildOf(const std::string& pid) {
    const std::string path = fmt::format("/proc/{0}/task/{0}/children", pid);
    return std::to_string(std::stoi(ReadWholeFile(path).value_or("")));
  }

  Recording Dump(const std::string& pid) {
    sandbox_.MustRun({"dump", pid, "-o", sandbox_.Path("dump.tfin")});
    return Recording::Load(sandbox_.Path("dump.tfin"));
  }

  // Has the target work, and counts all the events so far that were in that work.
  ptrdiff_t WorkAndCount(const std::string& type = "jdk.ExecutionSample") {
    child_->Ask(is_java_ ? "spin 60" : "recurse 1");
    return std::ranges::count_if(Dump(pid_).OfType(type), [&](const Event& event) {
      return event.HasFrame(Function()) || event.fields.contains("method");
    });
  }

  std::string Function() const { return is_java_ ? "programs.Workloads.spin" : "workload::Spin"; }

  // What Tailfin has put in the target's folders for this user.
  std::vector<fs::path> Leftovers(const std::string& prefix = ".tailfin") const {
    std::vector<fs::path> found;
    for (const char* folder : {"dev", "dev/shm", "tmp"}) {
      std::error_code missing;
      for (const auto& entry :
           fs::directory_iterator(fmt::format("/proc/{}/root/{}", pid_, folder), missing)) {
        if (entry.path().filename().string().starts_with(prefix)) found.push_back(entry);
      }
    }
    return found;
  }

  void KillDaemon() {
    const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
    const pid_t daemon = std::stoi(status.substr(status.find("\"pid\":") + 6));
    const Descriptor pidfd = OpenPidfd(daemon);
    kill(daemon, SIGKILL);
    ASSERT_TRUE(IsReadable(pidfd, 60'000));
  }

  void ExpectQuietEnd() {
    const Outcome outcome = child_->Finish();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.out + outcome.err, "");
  }

  void ExpectEveryCommandToWork() {
    EXPECT_THAT(sandbox_.MustRun({"doctor", pid_}), HasSubstr("a socket in /dev/shm"));
    sandbox_.MustRun({"attach", pid_, "--cpu", "4ms"});
    const ptrdiff_t samples = WorkAndCount();
    EXPECT_GT(samples, 0);
    EXPECT_THAT(Leftovers(), SizeIs(1)) << "only the socket's folder stays";

    KillDaemon();
    sandbox_.MustRun({"daemon", "start"});
    sandbox_.MustRun({"set", pid_, "--trace", Function()});
    sandbox_.MustRun({"trigger", pid_, Function() + " returns", "--after", "1ms"});
    EXPECT_GT(WorkAndCount("jdk.MethodTrace"), 0);
    WaitUntil("the trigger fires", [&] {
      return sandbox_.MustRun({"ls", "--json"}).find("\"s1\"") != std::string::npos;
    });
    EXPECT_GT(WorkAndCount(), samples);

    sandbox_.MustRun({"detach", pid_});
    const ptrdiff_t at_detach = WorkAndCount();
    EXPECT_EQ(WorkAndCount(), at_detach);
    sandbox_.MustRun({"daemon", "stop"});
    EXPECT_THAT(Leftovers(), IsEmpty());

    sandbox_.MustRun({"attach", pid_, "--cpu", "4ms"});
    EXPECT_GT(WorkAndCount(), at_detach);
    const std::string maps = ReadWholeFile("/proc/" + pid_ + "/maps").value_or("");
    const std::string copy = maps.substr(maps.find(".tailfin-library-"), 25);
    EXPECT_EQ(maps.rfind(".tailfin-library-"), maps.rfind(copy)) << "it has two agents";
    ExpectQuietEnd();
  }

  Sandbox sandbox_, app_;
  std::unique_ptr<Child> child_;
  std::string pid_;
  bool is_java_ = false;
};

constexpr const char* kNoNamespaces = "this user cannot make namespaces, or trace what is in them";
constexpr const char* kNoUsers = "only root can run a process as another user";

// A2
TEST_F(Apart, ANativeProcessInAContainerTakesEveryCommand) {
  if (!Contain({}, {"/app/workload"})) GTEST_SKIP() << kNoNamespaces;
  ExpectEveryCommandToWork();
}

// A2
TEST_F(Apart, AJvmInAContainerTakesEveryCommand) {
  if (!Contain({.launcher = kNewUsers}, Java("/app"))) GTEST_SKIP() << kNoNamespaces;
  ExpectEveryCommandToWork();
}

// A2. The daemon's user is unknown there.
TEST_F(Apart, RootAttachesToAnotherUsersRootlessContainer) {
  if (!CanChangeUser()) GTEST_SKIP() << kNoUsers;
  if (!Contain({.launcher = As(kAlice) + kNewUsers}, {"/app/workload"}))
    GTEST_SKIP() << kNoNamespaces;
  sandbox_.MustRun({"attach", pid_, "--wall", "10ms"});
  EXPECT_GT(WorkAndCount(), 0);

  child_->Ask("generated");
  const Recording recording = Dump(pid_);
  EXPECT_THAT(recording.OfType("jdk.ExecutionSample"),
              Contains(Field(&Event::stack, Contains("app.generated"))));
  // The agent and the daemon mean one thread, by the id that it has for itself.
  WaitUntil("it is seen waiting", [&] {
    return std::ranges::any_of(Dump(pid_).OfType("tailfin.WallSample"),
                               [](const Event& sample) { return sample.HasFrame("main"); });
  });
  EXPECT_EQ(sandbox_.MustRun(
                {"query", sandbox_.Path("dump.tfin"), "--json",
                 "SELECT tid FROM jdk.ExecutionSample UNION SELECT tid FROM tailfin.WallSample"}),
            "[{\"tid\":1}]\n");
  ExpectQuietEnd();
}

// A2
TEST_F(Apart, AForkedChildInAContainerHasItsOwnStream) {
  const std::string script = "read; echo done; read; (echo forked; read); echo ended";
  if (!Contain({}, {"bash", "-c", script})) GTEST_SKIP() << kNoNamespaces;
  sandbox_.MustRun({"attach", pid_});
  EXPECT_EQ(child_->Ask(""), "forked");
  sandbox_.MustRun({"set", ChildOf(pid_), "--cpu", "5ms"});
  EXPECT_EQ(child_->Ask(""), "ended");
  ExpectQuietEnd();
}

// A3
TEST_F(Apart, RootAttachesToAnotherUsersProcessFromAPrivateFolder) {
  if (!CanChangeUser()) GTEST_SKIP() << kNoUsers;
  for (const std::string file : {"bin/tailfin", "bin/tailfind", "lib/libtailfin.so"}) {
    fs::create_directories(fs::path(sandbox_.Path(file)).parent_path());
    fs::copy(BuildPath(file), sandbox_.Path(file));
  }
  const bool has_jdk = RunCommand(As(kBob) + Words{"test", "-x", JdkTool("java")}).status == 0;
  for (const bool is_java : {false, has_jdk}) {
    Start(As(kBob) + (is_java ? Java(app_.Path("")) : Words{app_.Path("workload")}), is_java);
    // As if a killed JVM of root had had this pid.
    if (is_java) mknod(("/tmp/.java_pid" + pid_).c_str(), S_IFSOCK | 0600, 0);
    const Outcome outcome = RunCommand(
        {sandbox_.Path("bin/tailfin"), "attach", pid_, "--cpu", "4ms"}, sandbox_.Environment());
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_GT(WorkAndCount(), 0);
    ExpectQuietEnd();
  }
}

// A4
TEST_F(Apart, TheLibraryGoesRoundAFolderThatIsNoexec) {
  if (!Contain({.tmp = "noexec"}, Java("/app"))) GTEST_SKIP() << kNoNamespaces;
  EXPECT_THAT(sandbox_.MustRun({"doctor", pid_}), HasSubstr("the library in /dev "));
  sandbox_.MustRun({"attach", pid_, "--cpu", "4ms"});
  EXPECT_GT(WorkAndCount(), 0);
  ExpectQuietEnd();
}

// A4
TEST_F(Apart, WithNoFolderANativeProcessIsSampledFromOutside) {
  if (!Contain({.tmp = "ro", .dev = "ro"}, {"/app/workload"})) GTEST_SKIP() << kNoNamespaces;
  const bool has_perf = sandbox_.MustRun({"doctor"}).find("perf_event_open") == std::string::npos;
  EXPECT_THAT(sandbox_.Tailfin({"attach", pid_}).err,
              AllOf(HasSubstr("sampled from outside"), HasSubstr("/tmp is mounted read-only")));
  if (has_perf) {
    EXPECT_GT(WorkAndCount(), 0);
  }
  ExpectQuietEnd();
}

// A4
TEST_F(Apart, AJvmWithAReadOnlyTmpIsSampledFromOutside) {
  if (!Contain({.tmp = "ro"}, Java("/app"))) GTEST_SKIP() << kNoNamespaces;
  for (const char* verb : {"doctor", "attach"}) {
    const Outcome outcome = sandbox_.Tailfin({verb, pid_});
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out + outcome.err,
                ContainsRegex("from outside.*/tmp.* is mounted read-only"));
  }
  EXPECT_EQ(sandbox_.Tailfin({"attach", pid_, "--agent"}).status, 3);
  WaitUntil("a sample has Java frames", [&] {
    child_->Ask("spin 200");
    return Value(Dump(pid_).OfType("jdk.ExecutionSample"),
                 Contains(Field(&Event::stack, Contains("programs.Workloads.spin"))));
  });
  EXPECT_THAT(Leftovers(".tailfin-library"), IsEmpty());
  ExpectQuietEnd();
}

// A4. The agents' folder is mounted where the host-wide one would be, and nothing names it.
TEST_F(Apart, LaunchingNeedsNoWritableFolder) {
  sandbox_.MustRun({"daemon", "start"});
  fs::copy(BuildPath("lib/libtailfin.so"), app_.Path("libtailfin.so"));
  fs::create_directory(app_.Path("run"));
  const Words mount{"bash", "-ec", R"(mount --bind -o ro "$0" "$1"; exec "${@:2}")",
                    sandbox_.Path("home/agents"), app_.Path("run")};
  const Place place{Place().launcher + Words{"unshare", "--mount"} + mount, "ro", "ro"};
  if (!Contain(place, Java("/app", {"-agentpath:/app/libtailfin.so=cpu=4ms"}))) {
    GTEST_SKIP() << kNoNamespaces;
  }
  const ptrdiff_t samples = WorkAndCount();
  EXPECT_GT(samples, 0);

  // The container's root has no way to give commands, and a later daemon is in the same folder.
  sandbox_.MustRun({"daemon", "stop"});
  sandbox_.MustRun({"daemon", "start"});
  std::set<std::string> names{"agent.sock"};
  if (fs::exists(sandbox_.Path("home/passive"))) names.insert("passive");
  for (const auto& entry : fs::directory_iterator("/proc/" + pid_ + "/root/run/tailfin")) {
    EXPECT_EQ(names.erase(entry.path().filename()), 1) << entry;
  }
  EXPECT_THAT(names, IsEmpty());
  const Outcome inside =
      RunCommand({BuildPath("bin/tailfin"), "dump", "--all", "-o", sandbox_.Path("no.tfin")},
                 {"TAILFIN_HOME=" + sandbox_.Path("home/agents")});
  EXPECT_EQ(inside.status, 3) << inside;
  sandbox_.MustRun({"set", pid_, "--cpu", "3ms"});
  EXPECT_GT(WorkAndCount(), samples);
  ExpectQuietEnd();
}

// A5
TEST_F(Apart, ControlReturnsAfterACleaner) {
  if (!Contain({}, Java("/app"))) GTEST_SKIP() << kNoNamespaces;
  sandbox_.MustRun({"attach", pid_, "--cpu", "4ms"});
  const ptrdiff_t before = WorkAndCount();
  const fs::path outpost = Leftovers().at(0);
  const bool is_passive = fs::exists(sandbox_.Path("home/passive"));
  EXPECT_EQ(fs::remove_all(outpost), is_passive ? 3 : 2);
  EXPECT_TRUE(fs::remove(Leftovers(".java_pid").at(0)));
  EXPECT_TRUE(fs::remove(sandbox_.Path("home/agent.sock")));
  EXPECT_TRUE(fs::remove(sandbox_.Path("home/control.sock")));
  WaitUntil("the sockets are back", [&] {
    return fs::exists(outpost / "agent.sock") && sandbox_.Tailfin({"daemon", "status"}).status == 0;
  });
  EXPECT_EQ(fs::exists(outpost / "passive"), is_passive);
  sandbox_.MustRun({"set", pid_, "--cpu", "3ms"});
  EXPECT_GT(WorkAndCount(), before);

  // A new daemon has only the JVM's own socket to reach a detached agent by.
  sandbox_.MustRun({"detach", pid_});
  sandbox_.MustRun({"daemon", "stop"});
  const Outcome again = sandbox_.Tailfin({"attach", pid_});
  EXPECT_EQ(again.status, JdkVersion() == 8 ? 3 : 0) << again;
  ExpectQuietEnd();
}

}  // namespace
}  // namespace tailfin::testing
