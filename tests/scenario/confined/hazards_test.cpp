// `doctor` says beforehand what `attach` then does with a process.
#include <gmock/gmock.h>

#include "common/process/procfs.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Foretelling : public Test {
 protected:
  void SetUp() override {
    if (sandbox_.MustRun({"doctor"}).find("perf_event_open") != std::string::npos) {
      GTEST_SKIP() << "perf events are denied";
    }
  }

  void StartVictim(const Words& launcher, const Words& arguments) {
    victim_.emplace(launcher + Words{BuildPath("tests/stacks/stacks_victim")} + arguments);
    ASSERT_EQ(victim_->ReadLine(), "ready");
  }

  void AwaitSample(const std::string& frame) const {
    WaitUntil("there is a sample in " + frame, [&] {
      return sandbox_.Tailfin({"dump", victim_->pid_text(), "-o", sandbox_.Path("dump.tfin")})
                     .status == 0 &&
             std::ranges::any_of(Recording::Load(sandbox_.Path("dump.tfin")).events,
                                 [&](const Event& event) { return event.HasFrame(frame); });
    });
  }

  // `frame` is one of the victim's as it waits.
  void ExpectOnlyOutside(const std::string& reason, const std::string& frame = "main") {
    const std::string pid = victim_->pid_text();
    EXPECT_THAT(sandbox_.MustRun({"doctor", pid}),
                AllOf(HasSubstr("only from outside"), HasSubstr(reason)));
    const Outcome attach = sandbox_.Tailfin({"attach", pid, "--wall", "10ms"});
    ASSERT_EQ(attach.status, 0) << attach;
    EXPECT_THAT(attach.err, AllOf(HasSubstr("sampled from outside"), HasSubstr(reason)));
    AwaitSample(frame);
    EXPECT_THAT(ReadWholeFile("/proc/" + pid + "/maps"), Optional(Not(HasSubstr("libtailfin"))));
    EXPECT_EQ(victim_->Ask("intact"), "intact");
    EXPECT_EQ(victim_->Finish().status, 0);
  }

  Sandbox sandbox_;
  std::optional<Child> victim_;
};

TEST_F(Foretelling, LifeBelowASignalFrame) {
  StartVictim({}, {"read", "in-handler"});
  ExpectOnlyOutside("below a signal handler");
}

TEST_F(Foretelling, LockedMemory) {
  StartVictim({}, {"locks-all"});
  ExpectOnlyOutside("locks all of its memory");
}

TEST_F(Foretelling, ATightLimit) {
  StartVictim({"prlimit", "--as=" + std::to_string(100 << 20)}, {"read"});
  ExpectOnlyOutside("limit on address space");
}

// The program's own code never runs there, so a sample has only valgrind's.
TEST_F(Foretelling, Valgrind) {
  StartVictim({"valgrind", "-q", "--tool=none", "--vgdb=no"}, {"read"});
  ExpectOnlyOutside("valgrind", "*");
}

TEST_F(Foretelling, ASanitizer) {
  const std::string echo = sandbox_.Path("echo");
  ASSERT_EQ(RunCommand({"gcc", "-fsanitize=address", SourcePath("tests/programs/stacks/echo.c"),
                        "-o", echo})
                .status,
            0);
  // Older runtimes cannot cope with the address randomisation of newer kernels.
  victim_.emplace(Words{"setarch", "-R", echo});
  victim_->Ask("started");
  ExpectOnlyOutside("AddressSanitizer");
}

// The stand-in is like an earlier agent once it lacks the function that those lack.
TEST_F(Foretelling, TheAgentOfAnEarlierReleaseInAJvm) {
  std::string bytes = ReadWholeFile(BuildPath("tests/stacks/libstacks_stand_in.so")).value();
  bytes.replace(bytes.find("tailfin_leave"), 13, "tailfin_other");
  ReplaceFile(sandbox_.Path("libtailfin.so"), bytes);
  victim_.emplace(
      Words{JdkTool("java"), "-Xmx64m", "-cp", BuildPath("tests/programs.jar"), "programs.Target"},
      Words{"LD_PRELOAD=" + sandbox_.Path("libtailfin.so")});
  ASSERT_EQ(victim_->ReadLine(), "ready");
  const std::string pid = victim_->pid_text();
  EXPECT_THAT(sandbox_.MustRun({"doctor", pid}),
              ContainsRegex("only from outside.*earlier release"));
  EXPECT_THAT(sandbox_.Tailfin({"attach", pid, "--wall", "10ms"}).err,
              ContainsRegex("sampled from outside.*earlier release"));
  AwaitSample("*");
  EXPECT_THAT(ReadWholeFile("/proc/" + pid + "/maps"), Optional(Not(HasSubstr("/memfd:tailfin"))));
  EXPECT_EQ(victim_->Finish().status, 0);
}

TEST_F(Foretelling, TheLevelOfAProcessWhoseMainThreadHasLeft) {
  for (const Words& options : {Words{}, Words{"--outside"}}) {
    StartVictim({}, {"compute", "after-main"});
    WaitUntil("main has left", [&] { return ProcessStat::Read(victim_->pid())->state() == 'Z'; });
    const std::string doctor = sandbox_.MustRun({"doctor", victim_->pid_text()});
    sandbox_.MustRun(Words{"attach", victim_->pid_text()} + options);
    AwaitSample("*WorkInThread*");
    if (options.empty()) {
      const std::string folder = "/proc/" + std::to_string(LivingThread(victim_->pid()));
      EXPECT_THAT(ReadWholeFile(folder + "/maps"), Optional(HasSubstr("libtailfin")));
      const bool has_timers = !ReadWholeFile(folder + "/timers").value().empty();
      EXPECT_THAT(doctor, HasSubstr(has_timers ? "at the sampling level" : "at the passive level"));
    }
    EXPECT_EQ(victim_->Ask(""), "intact");
  }
}

}  // namespace
}  // namespace tailfin::testing
