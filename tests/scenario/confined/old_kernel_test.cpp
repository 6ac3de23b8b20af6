// Every process here, the daemon too, runs under a filter that makes newer calls fail.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>

#include "common/process/procfs.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Lacking : public Test {
 protected:
  Words Under(const Words& command) const {
    return Words{BuildPath("programs/older_kernel"), kernel_} + command;
  }
  Outcome Tailfin(const Words& arguments) const {
    return RunCommand(Under(Words{BuildPath("bin/tailfin")} + arguments), sandbox_.Environment());
  }
  std::string MustRun(const Words& arguments) const {
    const Outcome outcome = Tailfin(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out;
  }
  bool HasFrame(const std::string& type, const std::string& frame) const {
    return std::ranges::any_of(Recording::Load(file_).OfType(type),
                               [&](const Event& event) { return event.HasFrame(frame); });
  }

  Sandbox sandbox_;
  std::string kernel_;
  const std::string file_ = sandbox_.Path("out.tfin");
  const std::string host_ = BuildPath("programs/host");
};

class OldKernel : public Lacking, public WithParamInterface<const char*> {
 protected:
  OldKernel() { kernel_ = GetParam(); }
};
INSTANTIATE_TEST_SUITE_P(, OldKernel, Values("4.18", "5.4", "5.10"));

TEST_P(OldKernel, RunRecordsSamplesAndACrash) {
  EXPECT_THAT(MustRun({"doctor"}), ContainsRegex("ok +kernel"));
  const Outcome outcome =
      Tailfin({"run", "-o", file_, "--", "prlimit", "--core=0", host_, "spin:200", "crash"});
  EXPECT_EQ(outcome.status, 128 + SIGSEGV) << outcome;
  EXPECT_TRUE(HasFrame("jdk.ExecutionSample", "Spin"));
  EXPECT_TRUE(HasFrame("tailfin.FatalSignal", "Crash"));
}

TEST_P(OldKernel, TheFullAgentAttachesAndKeepsNoDescriptorOfTheHosts) {
  Child child(Under({host_}));
  child.Ask("cpu");
  const std::string input =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", child.pid()));
  MustRun({"attach", child.pid_text(), "--agent", "--lock", "1s"});
  const std::vector<pid_t> threads = ListNumbers(fmt::format("/proc/{}/task", child.pid()));
  ASSERT_EQ(threads.size(), 2);
  const pid_t link = threads[0] == child.pid() ? threads[1] : threads[0];
  EXPECT_EQ(std::filesystem::read_symlink(fmt::format("/proc/{}/task/{}/fd/0", child.pid(), link)),
            "/");
  EXPECT_EQ(std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", child.pid())), input);
  child.Ask("spin:200");
  child.Kill();
  MustRun({"dump", child.pid_text(), "-o", file_});
  EXPECT_TRUE(HasFrame("jdk.ExecutionSample", "Spin"));
  EXPECT_THAT(Recording::Load(file_).OfType("tailfin.ProcessEnd"), SizeIs(1));
}

TEST_P(OldKernel, AJvmAttaches) {
  Child jvm(Under({JdkTool("java"), "-cp", BuildPath("tests/programs.jar"), "programs.Target"}));
  ASSERT_EQ(jvm.ReadLine(), "ready");
  MustRun({"attach", jvm.pid_text(), "--agent"});
  WaitUntil("it has had a sample", [&] {
    jvm.Ask("spin 100");
    MustRun({"dump", jvm.pid_text(), "-o", file_});
    return HasFrame("jdk.ExecutionSample", "programs.Workloads.spin");
  });
  EXPECT_EQ(jvm.Finish().status, 0);
}

TEST_F(Lacking, DoctorAndAttachNameTheCall) {
  kernel_ = fmt::format("{},{}", SYS_close_range, SYS_unshare);
  EXPECT_THAT(MustRun({"doctor"}), ContainsRegex("limited +kernel +close_range, or else unshare"));
  Child child(Under({host_}));
  child.Ask("cpu");
  const Outcome outcome = Tailfin({"attach", child.pid_text(), "--agent", "--lock", "1s"});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr("close_range"));
  EXPECT_EQ(child.Finish().status, 0);
}

TEST_F(Lacking, ARunThatRecordsNothingFails) {
  kernel_ = std::to_string(SYS_getrandom);
  const Outcome outcome = Tailfin({"run", "-o", file_, "--", "echo", "done"});
  EXPECT_EQ(outcome.status, 125) << outcome;
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_THAT(outcome.err, HasSubstr("getrandom fails"));
  EXPECT_EQ(Tailfin({"doctor"}).status, 3);
}

}  // namespace
}  // namespace tailfin::testing
