#include "tests/scenario/harm/fixture.hpp"

namespace tailfin::testing {
namespace {

class Hazards : public HarmTest {
 protected:
  // `finish` runs the program with a hazard's name.
  void ExpectAllAsPlain(const std::function<Outcome(const Words& command)>& finish) const {
    const std::string program = BuildPath("programs/hazards");
    std::istringstream names(RunCommand({program}).out);
    int count = 0;
    for (std::string name; names >> name; ++count) {
      SCOPED_TRACE(name);
      const Words command{program, name};
      Child plain(Confined(command));
      ASSERT_EQ(plain.ReadLine(), "ready");
      const Outcome expected = plain.Finish();
      ASSERT_NE(expected.status, 99) << "the hazard could not be set up";
      ExpectSame(finish(command), expected);
    }
    EXPECT_GT(count, 20);
  }
};

TEST_P(Hazards, LeaveALaunchedProgramAsItIs) {
  ExpectAllAsPlain([&](const Words& command) {
    Child child(Recorded(command), Environment());
    child.ReadLine();
    return child.Finish();
  });
}

TEST_P(Hazards, LeaveAnAttachedProgramAsItIs) {
  ExpectAllAsPlain([&](const Words& command) {
    Child child(Confined(command));
    child.ReadLine();
    Attach(child);
    return child.Finish();
  });
}

INSTANTIATE_TEST_SUITE_P(Levels, Hazards,
                         ::testing::Values(kDefault, kWithoutPerf, kFull, kFullWithoutPerf),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace tailfin::testing
