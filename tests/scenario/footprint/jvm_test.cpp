// A JVM costs its buffer and at most 8 MiB more, the stacks and arenas of the agent's threads
// included.
#include "tests/scenario/footprint/footprint.hpp"

namespace tailfin::testing {
namespace {

class Jvm : public Footprint {
 protected:
  // These options make the JVM start the same threads in every run. With the variable, each thread
  // that calls malloc gets an arena of 64 MiB, as on a machine with many processors.
  std::unique_ptr<Child> Start(const Words& options) {
    Daemon();
    auto java = std::make_unique<Child>(
        Words{JdkTool("java"), "-Xint", "-XX:+UseSerialGC", "-Xmx32m"} + options +
            Words{"-cp", BuildPath("tests/programs.jar"), "programs.Target"},
        Environment() + Words{"MALLOC_ARENA_MAX=1000"});
    EXPECT_EQ(java->ReadLine(), "ready");
    return java;
  }

  void ExpectLittleMoreThanTheBuffer(Child& recorded, Child& plain) {
    plain.Ask("elder 200");
    recorded.Ask("elder 200");
    EXPECT_FALSE(Dump(recorded.pid_text()).OfType("jdk.ExecutionSample").empty());
    const int64_t growth = AddressSpaceOf(recorded.pid()) - AddressSpaceOf(plain.pid());
    EXPECT_GT(growth, kDefaultBuffer);
    EXPECT_LE(growth, kDefaultBuffer + 8 * kMiB);
  }
};

TEST_F(Jvm, Launched) {
  ExpectLittleMoreThanTheBuffer(*Start({"-agentpath:" + BuildPath("lib/libtailfin.so")}),
                                *Start({}));
}

// The JVM starts its listener thread for any tool that attaches, so the plain one has it too.
TEST_F(Jvm, Attached) {
  const Words with_listener{"-XX:+StartAttachListener"};
  const auto plain = Start(with_listener);
  const auto recorded = Start(with_listener);
  MustRun({"attach", recorded->pid_text()});
  ExpectLittleMoreThanTheBuffer(*recorded, *plain);
}

}  // namespace
}  // namespace tailfin::testing
