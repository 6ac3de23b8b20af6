// The same process, with each of the agent's levels in it.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {

using ::testing::HasSubstr;

struct Setup {
  const char* name;
  bool denies_perf;
  Words settings;
};

inline std::ostream& operator<<(std::ostream& stream, const Setup& setup) {
  return stream << setup.name;
}

// For root the first is passive, and for others it is like the second.
inline const Setup kDefault{"Default", false, {}};
inline const Setup kWithoutPerf{"WithoutPerf", true, {}};
inline const Setup kFull{"Full", false, {"--alloc", "512k", "--cpu", "1ms"}};
inline const Setup kFullWithoutPerf{"FullWithoutPerf", true, {"--lock", "1ms"}};

class HarmTest : public ::testing::TestWithParam<Setup>, public Sandbox {
 protected:
  void SetUp() override {
    const Outcome started = RunCommand(Confined({tailfin_, "daemon", "start"}), Environment());
    ASSERT_EQ(started.status, 0) << started;
  }

  Words Confined(const Words& command) const {
    return GetParam().denies_perf ? Words{host_, "deny-perf", "--"} + command : command;
  }
  Words Recorded(const Words& command) const {
    return Confined(Words{tailfin_, "run"} + GetParam().settings + Words{"--"} + command);
  }
  void Attach(const Child& child) const {
    MustRun(Words{"attach", child.pid_text()} + GetParam().settings);
  }

  // Without the lines of `tailfin run` itself.
  static Outcome OfProgram(Outcome outcome) {
    std::istringstream lines(std::exchange(outcome.err, ""));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("tailfin: ")) outcome.err += line + '\n';
    }
    return outcome;
  }
  static void ExpectSame(const Outcome& recorded, const Outcome& plain) {
    EXPECT_EQ(recorded.status, plain.status);
    EXPECT_EQ(recorded.out, plain.out);
    EXPECT_EQ(OfProgram(recorded).err, plain.err);
  }

  const std::string tailfin_ = BuildPath("bin/tailfin");
  const std::string host_ = BuildPath("programs/host");
};

}  // namespace tailfin::testing
