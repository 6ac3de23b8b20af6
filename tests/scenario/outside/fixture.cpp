#include "tests/scenario/outside/fixture.hpp"

#include <sstream>

namespace tailfin::testing {

std::string NameOfPrivilege(const ::testing::TestParamInfo<Privilege>& info) {
  return std::array{"Kernel", "User", "NoPerf"}.at(static_cast<size_t>(info.param));
}

double SampledMillis(const Recording& recording, const std::string& frame) {
  int64_t total = 0;
  for (const Event& event : recording.OfType("jdk.ExecutionSample")) {
    if (frame.empty() || std::ranges::count(event.stack, frame) != 0)
      total += event.Number("cpuTime");
  }
  return static_cast<double>(total) / 1e6;
}

std::string AllNotices(const Recording& recording) {
  std::string text;
  for (const Event& event : recording.OfType("tailfin.Notice"))
    text += event.fields.at("message") + '\n';
  return text;
}

// Without its capabilities root is to the kernel as any other user.
Words Observed::Confined(const Words& command) {
  if (GetParam() == Privilege::kKernel || geteuid() != 0) return command;
  return Words{"setpriv", "--bounding-set=-all", "--inh-caps=-all", "--pdeathsig=keep"} + command;
}

void Observed::SetUp() {
  StartDaemon();
  const bool samples_kernel =
      MustRun({"daemon", "status", "--json"}).find(R"("samplesKernel":true)") != std::string::npos;
  if (GetParam() == Privilege::kKernel && !samples_kernel)
    GTEST_SKIP() << "it takes root, in the host's pid namespace";
  ASSERT_EQ(samples_kernel, GetParam() == Privilege::kKernel);
}

void Observed::TearDown() {
  if (run_) run_->Finish();
  if (!daemon_) return;
  MustRun({"daemon", "stop"});
  const Outcome outcome = daemon_->Finish();
  EXPECT_EQ(outcome.status, 0) << outcome;
}

void Observed::StartDaemon() {
  const Words filter =
      GetParam() == Privilege::kNoPerf ? Words{static_spender_, "--deny-perf"} : Words{};
  daemon_ =
      std::make_unique<Child>(Confined(filter + Words{BuildPath("bin/tailfind")}), Environment());
  WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
}

void Observed::KillDaemon() {
  daemon_->Kill();
  daemon_.reset();
}

Recording Observed::Run(const Words& options, const Words& command) {
  last_run_ =
      RunCommand(Confined(Words{BuildPath("bin/tailfin"), "run"} + options + Words{"--"} + command),
                 Environment());
  std::istringstream answers(last_run_.out);
  counted_ = 0;
  for (double millis = 0; answers >> millis;) counted_ += millis;
  return Dump({"--all"});
}

void Observed::Start(const Words& options, const std::string& program) {
  run_ = std::make_unique<Child>(
      Confined(Words{BuildPath("bin/tailfin"), "run"} + options + Words{"--", program}),
      Environment());
  run_->Ask("spend 0");
  const std::string task = "/proc/" + run_->pid_text() + "/task/" + run_->pid_text();
  pid_ = std::to_string(std::stoi(ReadWholeFile(task + "/children").value()));
  WaitUntil("it is recorded", [&] { return Listed("state") == "running"; });
}

Recording Observed::Dump(const Words& which) {
  const std::string file = Path("dump.tfin");
  MustRun(Words{"dump"} + which + Words{"-o", file});
  return Recording::Load(file);
}

std::string Observed::Listed(const std::string& key) const {
  const std::string list = MustRun({"ls", "--json"});
  const size_t entry = list.find("{\"pid\":" + pid_ + ',');
  if (entry == std::string::npos) return "";
  const size_t value = list.find('"' + key + "\":", entry) + key.size() + 3;
  if (list[value] == '"') return list.substr(value + 1, list.find('"', value + 1) - value - 1);
  return list.substr(value, list.find_first_of(",}", value) - value);
}

}  // namespace tailfin::testing
