#include "tools/attach/native_loader.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/seccomp.h>
#include <sys/wait.h>

#include <filesystem>
#include <thread>

#include "format/base/error.hpp"
#include "format/wire/seccomp.hpp"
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
  explicit Victim(const std::string& mode)
      : Child({Program("stacks_victim"), mode, Program("libstacks_red.so")}) {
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

TEST(Seccomp, ATestOfAnArgumentGoesBothWays) {
  const sock_filter filter[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 100, 0, 3),
                                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
                                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 7, 0, 1),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)};
  EXPECT_FALSE(wire::MayPunish(filter, 99));
  EXPECT_TRUE(wire::MayPunish(filter, 100));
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
