// Selectors and rules. All of these tests run in a pid namespace of their own.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

// Within 3% of the kernel's count, and a tick of its clock.
inline auto IsKernelsCount(double millis) {
  return ::testing::DoubleNear(millis, millis * 0.03 + 4);
}

// Of the samples of that process which have the frame; with none, of all.
double MillisOf(const Recording& recording, pid_t pid, const std::string& frame = "");
double CpuMillisOf(pid_t pid);

class Services : public ::testing::Test, public Sandbox {
 protected:
  void SetUp() override;
  void TearDown() override;

  // `prefix` is a command that runs the daemon.
  void StartDaemon(const Words& flags = {}, const Words& prefix = {});
  void StopDaemon();
  // Writes daemon.toml, and returns once a daemon that runs has read it.
  void WriteRules(const std::string& text, size_t count);

  // A copy of the spender under another name, which is ready for commands.
  std::unique_ptr<Child> StartAs(const std::string& name, const Words& prefix = {});
  std::string CopyOfSpender(const std::string& name) const;

  // The output of a command with --json, through a filter of jq's, on one line.
  std::string Ask(const Words& command, const std::string& filter) const;
  // The same for the entry of `ls` for one process.
  std::string Listed(pid_t pid, const std::string& filter) const;
  void AwaitListed(pid_t pid, const std::string& filter, const std::string& value) const;
  Recording Dump(const Words& which) const;

  const std::string spender_ = BuildPath("programs/spender");
  std::unique_ptr<Child> daemon_;
};

}  // namespace tailfin::testing
