#include "tools/attach/native_loader.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "common/base/error.hpp"
#include "common/process/sandbox/seccomp.hpp"
#include "tests/support/sandbox.hpp"
#include "tools/attach/seccomp.hpp"
#include "tools/attach/traced_thread.hpp"

namespace tailfin::attach {
namespace {

using namespace ::testing;
using namespace tailfin::testing;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

std::string Program(const std::string& name) { return BuildPath("tests/stacks/" + name); }
std::string StandIn() { return Program("libstacks_stand_in.so"); }

class Victim : public Child {
 public:
  explicit Victim(const std::string& mode, const std::string& detail = Program("libstacks_red.so"),
                  const Words& launcher = {})
      : Child(launcher + Words{Program("stacks_victim"), mode, detail}) {
    EXPECT_EQ(ReadLine(), "ready");
  }

  bool Maps(const std::string& path) const {
    return ReadWholeFile("/proc/" + pid_text() + "/maps").value_or("").find(path) !=
           std::string::npos;
  }
  // The message of the Error; empty if there is none.
  std::string Load(const std::string& options = "", const std::string& library = StandIn()) const {
    try {
      LoadIntoNative(pid(), library, options);
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }
  void ExpectIntact() {
    EXPECT_EQ(Ask(""), "intact");
    EXPECT_EQ(Finish().status, 0);
  }
};

class LoadingWhile : public TestWithParam<std::string> {};

TEST_P(LoadingWhile, LeavesTheProgramAsItWas) {
  for (int round = Scale("TAILFIN_TEST_ATTACH_ROUNDS", 10); round > 0; --round) {
    Victim victim(GetParam());
    ASSERT_EQ(victim.Load(), "");
    EXPECT_TRUE(victim.Maps(StandIn()));
    victim.ExpectIntact();
  }
}

TEST_P(LoadingWhile, LeavesTheProgramAsItWasIfTheLoaderIsKilled) {
  const Sandbox sandbox;
  Victim victim(GetParam());
  const pid_t loader = fork();
  if (loader == 0) _exit(victim.Load(sandbox.Path("inside")).empty() ? 0 : 1);
  WaitUntil("the call has begun", [&] { return fs::exists(sandbox.Path("inside")); });
  kill(loader, SIGKILL);
  waitpid(loader, nullptr, 0);
  fs::remove(sandbox.Path("inside"));
  victim.ExpectIntact();
}

INSTANTIATE_TEST_SUITE_P(, LoadingWhile, Values("compute", "malloc", "dlopen", "epoll", "read"),
                         [](const auto& info) { return info.param; });

// Were the sleep to start again at each load, it would never end.
TEST(Loading, KeepsTheDeadlineOfASleep) {
  Victim victim("sleep");
  WaitUntil("the sleep ends", [&] {
    EXPECT_EQ(victim.Load(), "");
    std::this_thread::sleep_for(20ms);
    return ReadWholeFile("/proc/" + victim.pid_text() + "/syscall").value_or("").starts_with("0 ");
  });
  victim.ExpectIntact();
}

TEST(Loading, UsesTheAgentOfAnotherInstallIfItIsThere) {
  const Sandbox sandbox;
  fs::copy(StandIn(), sandbox.Path("second.so"));
  Victim victim("epoll");
  EXPECT_EQ(victim.Load(), "");
  EXPECT_EQ(victim.Load("", sandbox.Path("second.so")), "");
  EXPECT_FALSE(victim.Maps("second.so"));
  victim.ExpectIntact();
}

TEST(Loading, TakesTurnsWithOtherLoaders) {
  Victim victim("compute");
  {
    std::vector<std::jthread> loaders(4);
    for (auto& loader : loaders) loader = std::jthread([&] { EXPECT_EQ(victim.Load(), ""); });
  }
  victim.ExpectIntact();
}

TEST(Loading, LeavesAStoppedProcessStopped) {
  Victim victim("compute");
  victim.Stop();
  EXPECT_THAT(victim.Load(), HasSubstr("kill -CONT"));
  EXPECT_THAT(StatusField(victim.pid(), "State"), StartsWith("T"));
  victim.Signal(SIGCONT);
  victim.ExpectIntact();
}

TEST(Loading, KeepsAStopThatComesMeanwhile) {
  const Sandbox sandbox;
  Victim victim("compute");
  std::jthread loader([&] { EXPECT_EQ(victim.Load(sandbox.Path("inside")), ""); });
  WaitUntil("the call has begun", [&] { return fs::exists(sandbox.Path("inside")); });
  victim.Signal(SIGSTOP);
  WaitUntil("it stops", [&] { return StatusField(victim.pid(), "State").starts_with('t'); });
  fs::remove(sandbox.Path("inside"));
  victim.Signal(SIGCONT);
  loader.join();
  victim.ExpectIntact();
}

TEST(Loading, SaysWhatFailedAndTheProgramGoesOn) {
  Victim victim("compute");
  EXPECT_THAT(victim.Load("", Program("libstacks_red.so")), HasSubstr("undefined symbol"));
  EXPECT_THAT(victim.Load("", "/no/such.so"), HasSubstr("/no/such.so"));
  EXPECT_THAT(victim.Load("refuse"), HasSubstr("did not start"));
  EXPECT_THAT(victim.Load("crash"), HasSubstr("SIGILL"));
  victim.ExpectIntact();
}

TEST(WhyNotLoadable, NamesTheKindOfProgram) {
  for (const auto& [program, reason] : {std::pair("stacks_static", "statically linked"),
                                        {"stacks_musl", "musl"},
                                        {"stacks_like_go", "Go program"}}) {
    Child child({Program(program)});
    child.Ask("started");
    EXPECT_THAT(WhyNotLoadable(child.pid(), StandIn()), Optional(HasSubstr(reason)));
    EXPECT_THROW(LoadIntoNative(child.pid(), StandIn(), ""), Error);
    EXPECT_EQ(child.Ask("unharmed"), "unharmed");
  }
}

TEST(WhyNotLoadable, NamesTheVersionThatGlibcLacks) {
  const Sandbox sandbox;
  std::string bytes = ReadWholeFile(StandIn()).value_or("");
  bytes.replace(bytes.find("GLIBC_2.2.5"), 11, "GLIBC_2.999");
  ReplaceFile(sandbox.Path("newer.so"), bytes);
  const Victim victim("read");
  EXPECT_EQ(WhyNotLoadable(victim.pid(), StandIn()), std::nullopt);
  EXPECT_THAT(WhyNotLoadable(victim.pid(), sandbox.Path("newer.so")),
              Optional(HasSubstr("GLIBC_2.999")));
}

TEST(WhyNotLoadable, NamesASeccompFilterThatWouldKill) {
  Victim strict("kills-memfd");
  EXPECT_THAT(WhyNotLoadable(strict.pid(), StandIn()), Optional(HasSubstr("seccomp")));
  strict.ExpectIntact();

  Victim lenient("kills-reboot");
  EXPECT_THAT(lenient.Load(), AnyOf("", HasSubstr("only root can read")));
  lenient.ExpectIntact();
}

void ExpectOnlyOutside(Victim& victim, const std::string& reason) {
  EXPECT_THAT(WhyNotLoadable(victim.pid(), StandIn()), Optional(HasSubstr(reason)));
  EXPECT_THROW(LoadIntoNative(victim.pid(), StandIn(), ""), NoSafePoint);
  EXPECT_FALSE(victim.Maps(StandIn()));
  victim.ExpectIntact();
}

TEST(WhyNotLoadable, NamesTheSandboxOfAnyThread) {
  Victim one_thread("thread-kills-memfd");
  ExpectOnlyOutside(one_thread, "seccomp");
  Victim strict("strict");
  WaitUntil("it is strict", [&] { return StatusField(strict.pid(), "Seccomp") == "1"; });
  ExpectOnlyOutside(strict, "strict mode");
}

TEST(WhyNotLoadable, NamesLifeBelowASignalFrame) {
  for (const char* mode : {"read", "compute"}) {
    Victim victim(mode, "in-handler");
    ExpectOnlyOutside(victim, "below a signal handler");
  }
}

TEST(WhyNotLoadable, NamesATightLimitOnMemory) {
  for (const auto& [option, reason] :
       {std::pair("--as=", "limit on address space"), {"--data=", "limit on data"}}) {
    Victim tight("read", "", {"prlimit", option + std::to_string(150 << 20)});
    ExpectOnlyOutside(tight, reason);
    Victim roomy("read", "", {"prlimit", option + std::to_string(300 << 20)});
    EXPECT_EQ(roomy.Load(), "");
    roomy.ExpectIntact();
  }
}

TEST(WhyNotLoadable, NamesLockedMemory) {
  Victim victim("locks-all");
  ExpectOnlyOutside(victim, "locks all of its memory");
}

// Nothing shows this in /proc until the process next maps memory.
TEST(Loading, StopsShortOfAProcessThatLocksItsFutureMemory) {
  Victim victim("locks-future");
  EXPECT_THAT([&] { LoadIntoNative(victim.pid(), StandIn(), ""); },
              ThrowsMessage<NoSafePoint>(HasSubstr("locks all of its new memory")));
  EXPECT_FALSE(victim.Maps(StandIn()));
  EXPECT_THAT(StatusField(victim.pid(), "VmLck"), EndsWith(" 0 kB"));
  victim.ExpectIntact();
}

TEST(WhyNotLoadable, NamesValgrindAndEverySanitizer) {
  const Sandbox sandbox;
  const auto expect = [](const Words& command, const std::string& reason) {
    Child child(command);
    child.Ask("started");
    EXPECT_THAT(WhyNotLoadable(child.pid(), StandIn()), Optional(HasSubstr(reason)));
    EXPECT_EQ(child.Ask("unharmed"), "unharmed");
  };
  expect({"valgrind", "-q", "--tool=none", "--vgdb=no", "cat"}, "valgrind");
  for (const auto& [compiler, reason] :
       {std::pair(Words{"gcc", "-fsanitize=address"}, "AddressSanitizer"),
        {{"gcc", "-fsanitize=thread"}, "ThreadSanitizer"},
        {{"gcc", "-fsanitize=leak"}, "LeakSanitizer"},
        {{"gcc", "-fsanitize=address", "-static-libasan", "-s"}, "anitizer"},
        {{"clang", "-fsanitize=memory"}, "MemorySanitizer"}}) {
    const Outcome built = RunCommand(
        compiler + Words{SourcePath("tests/programs/stacks/echo.c"), "-o", sandbox.Path("echo")});
    ASSERT_EQ(built.status, 0) << built;
    // Older runtimes cannot cope with the address randomisation of newer kernels.
    expect({"setarch", "-R", sandbox.Path("echo")}, reason);
  }
}

TEST(WhyNotLoadable, NamesTheAgentOfAnEarlierRelease) {
  const Sandbox sandbox;
  std::string bytes = ReadWholeFile(StandIn()).value_or("");
  bytes.replace(bytes.find("tailfin_leave"), 13, "tailfin_other");
  ReplaceFile(sandbox.Path("earlier.so"), bytes);
  Victim victim("read", "", {"env", "LD_PRELOAD=" + sandbox.Path("earlier.so")});
  EXPECT_FALSE(CallLeave(victim.pid()));
  ExpectOnlyOutside(victim, "earlier release");
}

TEST(Loading, WorksAfterTheMainThreadHasLeft) {
  Victim victim("read", "after-main");
  WaitUntil("main has left", [&] { return StatusField(victim.pid(), "State").starts_with('Z'); });
  EXPECT_EQ(WhyNotLoadable(victim.pid(), StandIn()), std::nullopt);
  EXPECT_EQ(victim.Load(), "");
  victim.ExpectIntact();
}

// Its only thread has been started by the agent's hook, and waits in another of them.
TEST(Loading, ReachesAnAgentThatWasPreloadedThroughALinkAndIsOnTheStack) {
  const Sandbox sandbox;
  fs::create_symlink(Program("libstacks_hooking_stand_in.so"), sandbox.Path("link.so"));
  Victim victim("syscall", "after-main", {"env", "LD_PRELOAD=" + sandbox.Path("link.so")});
  EXPECT_EQ(victim.Load(), "");
  EXPECT_FALSE(victim.Maps(StandIn()));
  ASSERT_TRUE(CallLeave(victim.pid()));
  EXPECT_EQ(victim.ReadLine(), "left");
  victim.ExpectIntact();
}

TEST(CallLeave, GivesUpWhereThereIsNoAgentOrNoSafePoint) {
  Victim plain("read");
  EXPECT_FALSE(CallLeave(plain.pid()));
  plain.ExpectIntact();
  for (const auto& [mode, place] : {std::pair("read", "in-handler"), {"kills-memfd", ""}}) {
    Victim victim(mode, place, {"env", "LD_PRELOAD=" + StandIn()});
    EXPECT_FALSE(CallLeave(victim.pid()));
    victim.ExpectIntact();
  }
}

// What a process finds out about itself, and about a child, once a filter kills it for this call.
std::string CheckUnderFilter(uint32_t call) {
  const File report = File::Temporary();
  const pid_t child = fork();
  if (child == 0) {
    sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                           BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                           BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog program{std::size(steps), steps};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    const pid_t heir = fork();
    if (heir == 0) _exit(pause());
    const SandboxCheck check = CheckSandbox(heir);
    kill(heir, SIGKILL);
    waitpid(heir, nullptr, 0);
    const std::string own = CheckOwnSandbox();
    dprintf(report.fd(), "%s%s", own == check.options ? own.c_str() : "they differ",
            check.hazard.value_or("").c_str());
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  return report.Read(0, 1000);
}

TEST(Seccomp, OurOwnFiltersAreTriedInAChild) {
  const int count = std::stoi(StatusField(getpid(), "Seccomp_filters")) + 1;
  const auto options = [](int filters, int perf_filters) {
    return fmt::format("--checked-filters {} --checked-perf-filters {} ", filters, perf_filters);
  };
  EXPECT_EQ(CheckOwnSandbox(), options(count - 1, count - 1));
  EXPECT_EQ(CheckUnderFilter(SYS_reboot), options(count, count));
  EXPECT_EQ(CheckUnderFilter(SYS_perf_event_open), options(count, 0));
  EXPECT_EQ(CheckUnderFilter(SYS_timer_create),
            options(0, 0) + DescribePunishment(SYS_timer_create));
}

TEST(Seccomp, ATestOfAnArgumentGoesBothWays) {
  const sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 100, 0, 3),
                                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
  EXPECT_FALSE(sandbox::MayPunish(filter, 99));
  EXPECT_TRUE(sandbox::MayPunish(filter, 100));
}

TEST(WhyNotLoadable, ThrowsForAProcessThatHasEnded) {
  Victim victim("read");
  const pid_t pid = victim.pid();
  victim.Kill();
  EXPECT_THAT([&] { WhyNotLoadable(pid, StandIn()); },
              ThrowsMessage<Error>(HasSubstr("not running")));
}

}  // namespace
}  // namespace tailfin::attach
