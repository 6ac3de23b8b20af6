// A new daemon under running agents, no memory for the buffer (situation D3), and clocks that
// misbehave (D4).
#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>

#include "daemon/ingest/shared_memory.hpp"
#include "format/wire/clock.hpp"
#include "tests/scenario/core/recorder.hpp"
#include "tests/support/small_disk.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Machine : public Recorder {
 protected:
  void StartDaemonFrom(const Words& command, const Words& variables = {}) {
    daemon_ = std::make_unique<Child>(command, Environment() + variables);
    WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  }

  void AwaitInLog(const std::string& text) const {
    WaitUntil("the daemon logs '" + text + "'", [&] {
      return ReadWholeFile(Path("home/daemon.log")).value_or("").find(text) != std::string::npos;
    });
  }

  // Processes that start from now on read this in the place of a file of the kernel's.
  bool Pretend(const std::string& kernel_file, const std::string& content) {
    ReplaceFile(Path("pretended"), content);
    if (!EnterMountNamespace() ||
        mount(Path("pretended").c_str(), kernel_file.c_str(), nullptr, MS_BIND, nullptr) != 0) {
      return false;
    }
    pretended_ = kernel_file;
    return true;
  }

  ~Machine() override {
    if (!pretended_.empty()) umount2(pretended_.c_str(), MNT_DETACH);
  }

  std::string pretended_;
};

TEST_F(Machine, ADaemonOfTheSameLayoutIsReplacedUnderAnAgentThatKeepsWriting) {
  const auto install = [&] {
    fs::copy_file(BuildPath("bin/tailfind"), Path("tailfind.new"));
    fs::rename(Path("tailfind.new"), Path("tailfind"));
  };
  install();
  StartDaemonFrom({Path("tailfind")});
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 1000");
  install();
  emitter->Ask("ticks 1000");
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 2000);
  emitter->WriteLine("ticks 50000");
  TearDown();
  EXPECT_EQ(emitter->ReadLine(), "50000");
  StartDaemonFrom({Path("tailfind")});
  MustRun({"set", emitter->pid_text(), "--events", "app.*"});
  emitter->Ask("ticks 1000");
  Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 53000);
  EXPECT_TRUE(CountsFromZero(numbers.by_thread["emitter"]));
  EXPECT_EQ(numbers.loss_causes, "");
}

TEST_F(Machine, AnAgentOfAnUnknownVersionIsNamedAndKeepsItsEventsForADaemonThatKnowsIt) {
  MustRun({"daemon", "start"});
  const auto emitter = StartEmitter();
  const daemon::SharedMemory memory(daemon::ReopenSharedMemory(emitter->pid()));
  emitter->Ask("ticks 10");
  MustRun({"daemon", "stop"});
  memory.header().version = wire::kVersion + 1;
  MustRun({"daemon", "start"});
  AwaitInLog("another version of Tailfin");
  EXPECT_EQ(emitter->Ask("ticks 10"), "10");
  const auto other = StartEmitter();
  other->Ask("ticks 5");
  EXPECT_EQ(DumpNumbers({"--all"}).count, 15);

  MustRun({"daemon", "stop"});
  memory.header().version = wire::kVersion;
  MustRun({"daemon", "start"});
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 20);
  EXPECT_EQ(numbers.loss_causes, "");
}

TEST_F(Machine, WithoutMemoryForTheBufferThereIsAMessageAndTheProgramGoesOn) {
  // The second would raise SIGXFSZ, since the buffer is a file.
  for (const auto& [limit, reason] : {std::pair("--as=1000000000", "Cannot allocate memory"),
                                      std::pair("--fsize=1000000", "File too large")}) {
    MustRun({"daemon", "start"});  // A new one, since each logs few refusals.
    const auto emitter = StartEmitter("--buffer 2G", {"prlimit", limit});
    EXPECT_EQ(emitter->Ask("ticks 100000"), "0");
    AwaitInLog(fmt::format("cannot have memory for its buffer: {}", reason));
    const Outcome outcome = emitter->Finish();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(outcome.err, "");
    MustRun({"daemon", "stop"});
  }
}

// There the kernel answers a first touch that it cannot back with SIGBUS.
TEST_F(Machine, WithoutOvercommitNoPageOfTheBufferIsLeftToBeFoundLater) {
  if (!Pretend("/proc/sys/vm/overcommit_memory", "2\n")) GTEST_SKIP() << "no mount namespace";
  StartDaemon();
  const auto emitter = StartEmitter("--buffer 32M");
  struct stat memory {};
  ASSERT_EQ(fstat(daemon::ReopenSharedMemory(emitter->pid()).get(), &memory), 0);
  EXPECT_GE(memory.st_blocks * 512, 32 << 20);
  EXPECT_EQ(emitter->Ask("ticks 10"), "10");
}

class Clocks : public Machine {
 protected:
  static constexpr model::Nanos kSleep = 20 * model::kMillisecond;
  static constexpr model::Nanos kHour = 3600 * model::kSecond;

  void StartShiftedDaemon(const Words& flags = {}) {
    Shift(0, 0);
    StartDaemonFrom(Words{BuildPath("bin/tailfind")} + flags, Shifted());
  }

  Words Shifted() const {
    return {"LD_PRELOAD=" + BuildPath("programs/libshifted_clocks.so"),
            "SHIFTED_CLOCKS=" + Path("shifts")};
  }

  void Shift(model::Nanos wall, model::Nanos monotonic) {
    wall_shift_ = wall;
    const std::array shifts{wall, monotonic};
    File::Open(Path("shifts"), O_WRONLY | O_CREAT)
        .Write({reinterpret_cast<const char*>(shifts.data()), sizeof shifts});
  }

  // A scope that sleeps is found in the window in which it ran, as the only one, and is as long.
  void ExpectTrueTimes(Child& emitter) {
    const model::Nanos from = model::Now() + wall_shift_;
    emitter.Ask("kinds 20");
    const model::Nanos to = model::Now() + wall_shift_;
    const std::vector<Event> scopes =
        Dump({emitter.pid_text(), "--from", std::to_string(from), "--to", std::to_string(to)})
            .OfType("kinds");
    ASSERT_EQ(scopes.size(), 1);
    constexpr model::Nanos kError = model::kMillisecond;
    EXPECT_GE(scopes[0].start, from - kError);
    EXPECT_GE(scopes[0].duration, kSleep - kError);
    EXPECT_LE(scopes[0].start + scopes[0].duration, to + kError);
  }

  model::Nanos wall_shift_ = 0;
};

TEST_F(Clocks, WithoutAUsableTscTheMonotonicClockIsTaken) {
  if (!Pretend("/sys/devices/system/clocksource/clocksource0/current_clocksource", "hpet\n")) {
    GTEST_SKIP() << "no mount namespace";
  }
  StartDaemon();
  const auto emitter = StartEmitter();
  EXPECT_EQ(daemon::SharedMemory(daemon::ReopenSharedMemory(emitter->pid())).clock(),
            wire::ClockKind::kMonotonic);
  ExpectTrueTimes(*emitter);
}

TEST_F(Clocks, AStepOfTheWallClockBendsNoDurationAndNoWindow) {
  StartShiftedDaemon();
  const auto emitter = StartEmitter();
  for (const model::Nanos shift : {kHour, -kHour, model::Nanos{0}}) {
    const model::Nanos before = model::Now();
    emitter->WriteLine("kinds 20");
    Shift(shift, 0);
    emitter->ReadLine();
    const model::Nanos longest = model::Now() - before + model::kMillisecond;
    // Whichever clock dates it, it has its true length.
    const Event across = Dump({emitter->pid_text()}).OfType("kinds").back();
    EXPECT_GE(across.duration, kSleep - model::kMillisecond);
    EXPECT_LE(across.duration, longest);
    ExpectTrueTimes(*emitter);
  }
}

TEST_F(Clocks, AfterAStepBackTheOldestEventsAreStillEvictedFirst) {
  StartShiftedDaemon({"--budget", "256k"});
  const auto emitter = StartEmitter("--on-full wait");
  emitter->Ask("noise 40000");
  DumpToFile({emitter->pid_text()});
  Shift(-kHour, 0);
  emitter->Ask("noise 10000");
  const std::string half_an_hour_ago = std::to_string(model::Now() - kHour / 2);
  EXPECT_EQ(DumpNumbers({emitter->pid_text(), "--to", half_an_hour_ago}).count, 10000);
}

// While a host sleeps, its wall clock and its cycle counter run on, and its monotonic clock stands.
TEST_F(Clocks, ASuspendBendsNoLaterDuration) {
  StartShiftedDaemon();
  const auto emitter = StartEmitter();
  if (daemon::SharedMemory(daemon::ReopenSharedMemory(emitter->pid())).clock() !=
      wire::ClockKind::kCycleCounter) {
    GTEST_SKIP() << "this machine's clock source is not the TSC";
  }
  ExpectTrueTimes(*emitter);
  daemon_->Stop();
  const model::Nanos asleep = wire::SteadyNow();
  emitter->Ask("kinds 200");
  Shift(0, asleep - wire::SteadyNow());
  daemon_->Signal(SIGCONT);
  ExpectTrueTimes(*emitter);
}

}  // namespace
}  // namespace tailfin::testing
