// A daemon with more or less privilege, and a program whose CPU time the kernel counts for us.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

// What the daemon may do decides the level of a native process under default settings.
enum class Privilege : uint8_t {
  kKernel,  // It samples whole processors, so agents are passive.
  kUser,    // It may open perf events on its user's processes.
  kNoPerf,  // As in most containers.
};

std::string NameOfPrivilege(const ::testing::TestParamInfo<Privilege>& info);

// Of the samples that have this frame; with none, of all.
double SampledMillis(const Recording& recording, const std::string& frame = "");
std::string AllNotices(const Recording& recording);

// Within a tenth of the kernel's count, and one interval at each end.
inline auto IsAbout(double millis) { return ::testing::DoubleNear(millis, millis / 10 + 20); }

class Observed : public ::testing::TestWithParam<Privilege>, public Sandbox {
 protected:
  void SetUp() override;
  void TearDown() override;

  void StartDaemon();
  void KillDaemon();
  // For a command that is to have no more privilege than the daemon.
  static Words Confined(const Words& command);

  // Runs it to its end under `tailfin run`, and dumps every process.
  Recording Run(const Words& options, const Words& command);
  // Starts the spender under `tailfin run`, and returns once it answers.
  void Start(const Words& options = {}, const std::string& program = BuildPath("programs/spender"));
  // Gives the kernel's count.
  double Spend(const std::string& command) { return std::stod(run_->Ask(command)); }
  Recording Dump(const Words& which);
  // The value of a key in the entry of `tailfin ls --json` for the process, without quotes.
  std::string Listed(const std::string& key) const;

  const std::string spender_ = BuildPath("programs/spender");
  const std::string static_spender_ = BuildPath("programs/spender_static");
  std::unique_ptr<Child> daemon_, run_;
  std::string pid_;     // Of the command of `run_`.
  Outcome last_run_;    // Of Run.
  double counted_ = 0;  // The sum of its answers.
};

}  // namespace tailfin::testing
