#include "tests/scenario/services/fixture.hpp"

#include <fmt/core.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "common/process/process_clock.hpp"
#include "tests/support/pid_namespace.hpp"

namespace tailfin::testing {
namespace {

bool has_pid_namespace = false;

}  // namespace

double MillisOf(const Recording& recording, pid_t pid, const std::string& frame) {
  int64_t total = 0;
  for (const Event& event : recording.OfType("jdk.ExecutionSample")) {
    if (std::cmp_equal(event.pid, pid) && (frame.empty() || event.HasFrame(frame)))
      total += event.Number("cpuTime");
  }
  return static_cast<double>(total) / 1e6;
}

double CpuMillisOf(pid_t pid) { return static_cast<double>(ReadCpuTime(pid).value()) / 1e6; }

void Services::SetUp() {
  if (!has_pid_namespace) GTEST_SKIP() << "this user cannot make a pid namespace";
  std::filesystem::permissions(Path(""), std::filesystem::perms(0755));
  std::filesystem::create_directory(Path("home"));
}

void Services::TearDown() {
  if (daemon_) StopDaemon();
}

void Services::StartDaemon(const Words& flags, const Words& prefix) {
  daemon_ =
      std::make_unique<Child>(prefix + Words{BuildPath("bin/tailfind")} + flags, Environment());
  WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
}

void Services::StopDaemon() {
  daemon_->Signal(SIGTERM);
  const Outcome outcome = std::exchange(daemon_, nullptr)->Finish();
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, ::testing::Not(::testing::HasSubstr("failed")));
}

void Services::WriteRules(const std::string& text, size_t count) {
  std::ofstream(Path("home/daemon.toml")) << text;
  if (!daemon_) return;
  daemon_->Signal(SIGHUP);
  WaitUntil("it has the rules", [&] {
    return Ask({"daemon", "status"}, ".rules|length") == std::to_string(count);
  });
}

std::string Services::CopyOfSpender(const std::string& name) const {
  std::filesystem::copy_file(spender_, Path(name), std::filesystem::copy_options::skip_existing);
  return Path(name);
}

std::unique_ptr<Child> Services::StartAs(const std::string& name, const Words& prefix) {
  auto child = std::make_unique<Child>(prefix + Words{CopyOfSpender(name)});
  child->Ask("spend 0");
  return child;
}

std::string Services::Ask(const Words& command, const std::string& filter) const {
  std::ofstream(Path("answer.json")) << MustRun(command + Words{"--json"});
  const Outcome outcome = RunCommand({"jq", "-cjS", filter, Path("answer.json")});
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

std::string Services::Listed(pid_t pid, const std::string& filter) const {
  return Ask({"ls"}, fmt::format(".processes[]|select(.pid=={})|{}", pid, filter));
}

void Services::AwaitListed(pid_t pid, const std::string& filter, const std::string& value) const {
  WaitUntil(fmt::format("{} of {} is {}", filter, pid, value),
            [&] { return Listed(pid, filter) == value; });
}

Recording Services::Dump(const Words& which) const {
  MustRun(Words{"dump"} + which + Words{"-o", Path("dump.tfin")});
  return Recording::Load(Path("dump.tfin"));
}

}  // namespace tailfin::testing

int main(int argc, char** argv) {
  ::testing::InitGoogleMock(&argc, argv);
  if (!GTEST_FLAG_GET(list_tests))
    tailfin::testing::has_pid_namespace = tailfin::testing::EnterPidNamespace();
  return RUN_ALL_TESTS();
}
