// A file that never answers holds up nothing but the names of its own process.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>

#include <filesystem>
#include <future>

#include "common/process/symbols/module_store.hpp"
#include "common/process/symbols/slow_files.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "tests/scenario/containers/users.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

class HangingFiles : public Test {
 protected:
  void SetUp() override {
    if (!CanChangeUser() || access("/dev/fuse", W_OK) != 0 || unshare(CLONE_NEWNS) != 0) {
      GTEST_SKIP() << "only root can mount FUSE for other users, and only where there is FUSE";
    }
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    fs::create_directory(folder_);
  }
  void TearDown() override {
    if (server_) server_->Finish();
  }

  void Mount(const std::string& folder) {
    server_.emplace(Words{BuildPath("programs/hanging_files"), folder, workload_});
    ASSERT_EQ(server_->ReadLine(), "ready");
  }

  // A daemon that hangs must fail the test, and not hold it up.
  void MustAnswer(const Words& arguments) const {
    const Outcome outcome = RunCommand(Words{"timeout", "20", BuildPath("bin/tailfin")} + arguments,
                                       sandbox_.Environment());
    ASSERT_EQ(outcome.status, 0) << arguments[0] << outcome;
  }

  bool HasFrame(const Child& child, const std::string& frame) const {
    MustAnswer({"dump", child.pid_text(), "-o", sandbox_.Path("dump.tfin")});
    return std::ranges::any_of(Recording::Load(sandbox_.Path("dump.tfin")).events,
                               [&](const Event& event) { return event.HasFrame(frame); });
  }

  void ExpectAnotherProcessToGetNames() const {
    Child other({workload_});
    other.Ask("nothing");
    ASSERT_NO_FATAL_FAILURE(MustAnswer({"attach", other.pid_text(), "--cpu", "4ms"}));
    other.Ask("recurse 1");
    EXPECT_TRUE(HasFrame(other, "workload::Spin"));
    MustAnswer({"ls"});
  }

  const std::string workload_ = BuildPath("tests/stacks/stacks_workload");
  Sandbox sandbox_;
  const std::string folder_ = sandbox_.Path("hanging");
  std::optional<Child> target_;  // It cannot end while its files hang.
  std::optional<Child> server_;
};

TEST_F(HangingFiles, AProgramGetsItsNamesLateAndOthersAtOnce) {
  Mount(folder_);
  target_.emplace(Words{folder_ + "/workload"});
  target_->Ask("nothing");
  server_->Ask("hang");
  ASSERT_NO_FATAL_FAILURE(
      MustAnswer({"attach", target_->pid_text(), "--outside", "--wall", "10ms"}));
  ASSERT_EQ(server_->ReadLine(), "waiting");
  ExpectAnotherProcessToGetNames();

  server_->Ask("answer");
  WaitUntil("it has names", [&] { return HasFrame(*target_, "main"); });
}

// The kernel asks FUSE even to close a file, and any thread may be the last to use a module.
TEST_F(HangingFiles, LettingGoOfAModuleDoesNotWait) {
  Mount(folder_);
  symbols::slow_file_closer = daemon::CloseInBackground;
  auto store = std::make_unique<symbols::ModuleStore>();
  ASSERT_TRUE(store->OpenNamed(symbols::TargetFiles(getpid()), folder_ + "/workload", ""));
  server_->Ask("hang");
  const auto letting_go = std::async(std::launch::async, [&] { store.reset(); });
  EXPECT_EQ(server_->ReadLine(), "waiting");
  EXPECT_EQ(letting_go.wait_for(20s), std::future_status::ready);
  server_->Ask("answer");
}

// Bob cannot enter the daemon's folder, so he gets a socket in /dev/shm, which the daemon tends.
TEST_F(HangingFiles, TheFolderOfASocketHoldsUpNobody) {
  ASSERT_EQ(mount("none", "/dev/shm", "tmpfs", 0, nullptr), 0);
  target_.emplace(As(kBob) + Words{"cat"});
  target_->Ask("started");
  sandbox_.MustRun({"attach", target_->pid_text(), "--wall", "10ms"});
  ASSERT_FALSE(fs::is_empty("/dev/shm"));
  Mount("/dev/shm");
  server_->Ask("hang");
  ASSERT_EQ(server_->ReadLine(), "waiting");
  ExpectAnotherProcessToGetNames();
  EXPECT_TRUE(HasFrame(*target_, "*read*"));
}

TEST_F(HangingFiles, AJvmWhoseJfrFilesHangCanEnd) {
  target_.emplace(Words{JdkTool("java"), "-Xmx64m", "-XX:-UsePerfData",
                        "-XX:FlightRecorderOptions=repository=" + folder_, "-cp",
                        BuildPath("tests/programs.jar"), "programs.Target"});
  ASSERT_EQ(target_->ReadLine(), "ready");
  sandbox_.MustRun({"attach", target_->pid_text(), "--jdk-events"});
  // The next daemon must look for the files anew.
  sandbox_.MustRun({"daemon", "stop"});
  Mount(folder_);
  server_->Ask("hang");
  sandbox_.MustRun({"daemon", "start"});
  ASSERT_EQ(server_->ReadLine(), "waiting");
  const std::string pid = target_->pid_text();
  target_->Kill();
  // This waits for the end of the recording, which gives the files half a minute.
  sandbox_.MustRun({"dump", pid, "-o", sandbox_.Path("jvm.tfin")});
  EXPECT_THAT(Recording::Load(sandbox_.Path("jvm.tfin")).OfType("tailfin.ProcessEnd"), SizeIs(1));
  ExpectAnotherProcessToGetNames();
}

}  // namespace
}  // namespace tailfin::testing
