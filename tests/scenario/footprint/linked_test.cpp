// A linked program costs its buffer, and then only what its settings and threads need.
#include <sys/mount.h>

#include "tests/scenario/footprint/footprint.hpp"
#include "tests/support/small_disk.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

class Linked : public Footprint {
 protected:
  int64_t Growth(pid_t pid) const { return AddressSpaceOf(pid) - AddressSpaceOf(plain_->pid()); }

  const std::unique_ptr<Child> plain_ = StartPlain();
};

TEST_F(Linked, CostsItsBufferAndLittleMore) {
  for (const int64_t buffer : {256 * kKiB, kDefaultBuffer}) {
    const auto program = StartLinked("--buffer " + std::to_string(buffer));
    program->Ask("spin 50");
    EXPECT_EQ(Dump(program->pid_text()).OfType("app.Tick").size(), 2);
    EXPECT_GT(Growth(program->pid()), buffer);
    EXPECT_LE(Growth(program->pid()), buffer + 3 * kMiB);
  }
}

TEST_F(Linked, TheDaemonMapsNoUnusedArea) {
  const auto program = StartLinked("");
  Dump(program->pid_text());
  EXPECT_GT(SharedUseOf(Daemon()).mapped, kDefaultBuffer);
  EXPECT_LT(SharedUseOf(Daemon()).mapped, kDefaultBuffer + 64 * kKiB);
}

TEST_F(Linked, AnAreaComesWithItsFeature) {
  const auto program = StartLinked("");
  const auto areas = [&] { return SharedUseOf(program->pid()).mapped - kDefaultBuffer; };
  const auto set = [&](const Words& settings) {
    MustRun(Words{"set", program->pid_text()} + settings);
    program->Ask("allocate 1000");
  };
  const int64_t at_first = areas();
  EXPECT_LT(at_first, 64 * kKiB);
  set({"--alloc", "64k", "--profile", "hot"});
  EXPECT_EQ(areas(), at_first);

  set({"--trace", "TracedAllocation"});
  EXPECT_GT(areas(), at_first);
  EXPECT_LT(areas(), 128 * kKiB);
  EXPECT_EQ(Dump(program->pid_text()).OfType("jdk.MethodTrace").size(), 1000);
  EXPECT_LE(Growth(program->pid()), kDefaultBuffer + 4 * kMiB);

  set({"--leaks"});
  EXPECT_GT(areas(), 2 * kMiB);
  EXPECT_LE(Growth(program->pid()), kDefaultBuffer + 8 * kMiB);
}

TEST_F(Linked, TenThousandLiveThreadsAllRecord) {
  constexpr int64_t kThreads = 10'000;
  const auto program = StartLinked("--cpu off");
  ASSERT_EQ(plain_->Ask("threads 10000"), "10000");
  ASSERT_EQ(program->Ask("threads 10000"), "10000");
  const Recording recording = Dump(program->pid_text());
  EXPECT_EQ(recording.OfType("app.Tick").size(), kThreads + 1);
  EXPECT_EQ(recording.dropped, 0);
  EXPECT_LE(Growth(program->pid()), kDefaultBuffer + 3 * kMiB + kThreads * 32 * kKiB);
}

TEST_F(Linked, StreamsThatEndAtCapsetGiveTheirMemoryBack) {
  const auto program = StartLinked("");
  ASSERT_EQ(program->Ask("capset 2"), "2");
  const int64_t before = Growth(program->pid());
  ASSERT_EQ(program->Ask("capset 50"), "50");
  EXPECT_LE(Growth(program->pid()), before + 128 * kKiB);
  EXPECT_LE(Growth(program->pid()), kDefaultBuffer + 3 * kMiB);
  EXPECT_GT(SharedUseOf(program->pid()).mapped, kDefaultBuffer);
}

TEST_F(Linked, TheAgentTakesNothingFromTheHeapOfTheProgram) {
  const auto program = StartLinked("");
  const std::string before = program->Ask("heap 0");
  MustRun({"set", program->pid_text(), "--trace", "TracedAllocation", "--leaks"});
  program->Ask("allocate 1000");
  program->Ask("spin 30");
  EXPECT_EQ(Dump(program->pid_text()).OfType("jdk.MethodTrace").size(), 1000);
  EXPECT_EQ(program->Ask("heap 0"), before);
}

TEST_F(Linked, AChildDoesNotKeepTheMemoryOfItsForebears) {
  const auto program = StartLinked("");
  const int64_t in_child = Growth(std::stoi(program->Ask("descend 1")));
  const std::string last = program->Ask("descend 20");
  EXPECT_LE(in_child, kDefaultBuffer + 3 * kMiB);
  EXPECT_LE(Growth(std::stoi(last)), in_child + 256 * kKiB);
  EXPECT_EQ(Dump(last).OfType("app.Tick").size(), 1);
  EXPECT_EQ(program->Finish().status, 0);
}

TEST_F(Linked, AChildCanFinishAWriteThatItsForkInterrupted) {
  const auto program = StartLinked("--cpu off --buffer 1M");
  EXPECT_EQ(program->Ask("fork-in-handler 100"), "0");
}

TEST_F(Linked, ASmallLimitOnFilesRefusesOnlyWhatDoesNotFit) {
  const auto program = StartLinked("--buffer 256k", {"prlimit", "--fsize=1000000"});
  MustRun({"set", program->pid_text(), "--trace", "TracedAllocation"});
  const Outcome refusal = Tailfin({"set", program->pid_text(), "--leaks"});
  EXPECT_NE(refusal.status, 0);
  EXPECT_THAT(refusal.err, HasSubstr("no memory for --leaks"));
  EXPECT_THAT(refusal.err, HasSubstr("ulimit -f"));
  program->Ask("allocate 100");
  program->Ask("threads 100");
  const Recording recording = Dump(program->pid_text());
  EXPECT_EQ(recording.OfType("jdk.MethodTrace").size(), 100);
  EXPECT_EQ(recording.OfType("app.Tick").size(), 101);
  EXPECT_EQ(program->Finish().status, 0);
}

// There the kernel answers a first touch that it cannot back with SIGBUS.
TEST_F(Linked, WithoutOvercommitNeitherSideMapsAPageThatItDoesNotHave) {
  constexpr const char* kMode = "/proc/sys/vm/overcommit_memory";
  ReplaceFile(Path("mode"), "2\n");
  if (!EnterMountNamespace()) GTEST_SKIP() << "no mount namespace";
  ASSERT_EQ(mount(Path("mode").c_str(), kMode, nullptr, MS_BIND, nullptr), 0);
  const auto program = StartLinked("--buffer 1M --trace TracedAllocation --leaks");
  program->Ask("threads 300");
  program->Ask("allocate 10");
  EXPECT_EQ(Dump(program->pid_text()).OfType("jdk.MethodTrace").size(), 10);
  umount2(kMode, MNT_DETACH);
  for (const pid_t pid : {program->pid(), Daemon()}) {
    EXPECT_GT(SharedUseOf(pid).mapped, 3 * kMiB);
    EXPECT_EQ(SharedUseOf(pid).absent, 0);
  }
}

}  // namespace
}  // namespace tailfin::testing
