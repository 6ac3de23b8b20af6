#pragma once

#include <gmock/gmock.h>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

using ::testing::HasSubstr;

inline constexpr const char* kCpuSample = "jdk.ExecutionSample";
// They bring the full agent, which takes its own samples whatever the daemon may do.
inline const Words kAgentSamples{"--lock", "1s"};

// The sum of a field over the events of a type; with a pattern, over those with such a frame.
double Total(const Recording& recording, const std::string& type, const std::string& field,
             const std::string& frame = "");
double CpuMillis(const Recording& recording, const std::string& frame = "");
std::string Notices(const Recording& recording);
// The number on the last line.
double LastNumber(const std::string& text);

class HostTest : public ::testing::Test {
 protected:
  struct Result {
    Outcome outcome;
    Recording recording;
  };

  Words RunWords(const Words& settings, const Words& command) const;
  Result Record(const Words& settings, const Words& command) const;
  // Returns once the child has answered a command, and is recorded.
  Outcome Attach(Child& child, const Words& settings = {}) const;
  Recording Dump(const Child& child) const;

  Sandbox sandbox_;
  const std::string file_ = sandbox_.Path("out.tfin");
  const std::string tailfin_ = BuildPath("bin/tailfin");
  const std::string host_ = BuildPath("programs/host");
  const std::string static_host_ = BuildPath("programs/host_static");
};

}  // namespace tailfin::testing
