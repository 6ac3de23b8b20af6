// Many processes at once. tests/bench/crowd has the full numbers, and measures the cost.
#include <csignal>
#include <thread>

#include "common/process/process_clock.hpp"
#include "common/process/procfs.hpp"
#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class Crowd : public Recorder {
 protected:
  Crowd() { RaiseDescriptorLimit(); }
};

TEST_F(Crowd, ThreeHundredProcessesShareAFewThreadsAndTheOldestStillRings) {
  StartDaemon();
  const auto oldest = StartEmitter("--buffer 256k --on-full wait");
  std::vector<std::unique_ptr<Child>> others;
  while (others.size() < 300) others.push_back(StartEmitter("--buffer 256k"));
  for (const auto& other : others) ASSERT_EQ(other->Ask("ticks 1"), "1");
  // That is ten times its buffer, and a writer gives up after waiting for a second.
  EXPECT_EQ(oldest->Ask("ticks 100000"), "100000");
  EXPECT_EQ(DumpNumbers({oldest->pid_text()}).count, 100000);
  EXPECT_EQ(DumpNumbers({others.back()->pid_text()}).count, 1);
  WaitUntil("the daemon has threads for its processors only", [&] {
    return ProcessStat::Read(daemon_->pid())->threads() <=
           8 + 2 * std::max(std::thread::hardware_concurrency(), 2U);
  });
}

TEST_F(Crowd, ProcessesThatFoundTheBacklogFullAreRecordedAfterAll) {
  StartDaemon();
  if (access(Path("home/passive").c_str(), F_OK) != 0) {
    GTEST_SKIP() << "the daemon may not sample whole processors here";
  }
  daemon_->Stop();
  std::vector<std::unique_ptr<Child>> crowd;
  while (crowd.size() < 300) {
    crowd.push_back(std::make_unique<Child>(
        Words{"cat"}, Environment() + Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")}));
    crowd.back()->Ask("started");
  }
  daemon_->Signal(SIGCONT);
  WaitUntil("all are recorded", [&] {
    return MustRun({"daemon", "status", "--json"}).find(R"("processes":300)") != std::string::npos;
  });
  WaitUntil("the first has an event", [&] {
    return Tailfin({"dump", crowd.front()->pid_text(), "-o", Path("dump.tfin")}).status == 0;
  });
  EXPECT_EQ(DumpNumbers({crowd.front()->pid_text()}).loss_causes, "");
  EXPECT_EQ(DumpNumbers({crowd.back()->pid_text()}).loss_causes, "the daemon was too busy;");
}

TEST_F(Crowd, ABacklogOfEndedProcessesIsListedWholeAndLeavesNoDescriptor) {
  constexpr int kProcesses = 200;
  StartDaemon();
  const auto count_descriptors = [&] {
    return ListNumbers("/proc/" + daemon_->pid_text() + "/fd").size();
  };
  const size_t before = count_descriptors();
  daemon_->Stop();
  std::vector<std::string> pids;
  while (pids.size() < kProcesses) {
    const auto emitter = StartEmitter("--buffer 256k");
    emitter->Ask("ticks 3");
    pids.push_back(emitter->pid_text());
    emitter->Kill();
  }
  daemon_->Signal(SIGCONT);
  EXPECT_EQ(DumpNumbers({pids.back()}).count, 3);
  const std::string list = MustRun({"ls", "--json"});
  for (const std::string& pid : pids) EXPECT_THAT(list, HasSubstr(R"("pid":)" + pid + ','));
  EXPECT_THAT(list, Not(HasSubstr("running")));
  EXPECT_EQ(DumpNumbers({"--all"}).count, 3 * kProcesses);
  WaitUntil("their descriptors are closed", [&] { return count_descriptors() < before + 20; });
}

TEST_F(Crowd, AnIdleProcessHasItsUsageForEverySecondInADump) {
  StartDaemon();
  const auto emitter = StartEmitter();
  const model::Nanos began = model::Now();
  WaitUntil("six seconds have passed", [&] { return model::Now() - began > 6 * model::kSecond; });
  std::vector<Event> usage = Dump({emitter->pid_text()}).OfType("tailfin.ProcessUsage");
  std::ranges::sort(usage, {}, &Event::start);
  ASSERT_GE(usage.size(), 4);
  constexpr size_t kResidentPages = 24;
  const auto stat = ProcessStat::Read(emitter->pid());
  EXPECT_NEAR(usage.back().Number("resident"), stat->Field(kResidentPages) * getpagesize(),
              256 << 10);
  EXPECT_EQ(usage.back().Number("threads"), stat->threads() - 1) << "one is the agent's";
  for (size_t index = 1; index < usage.size(); ++index) {
    EXPECT_GE(usage[index].start - usage[index - 1].start, 900 * model::kMillisecond);
  }
}

TEST_F(Crowd, ProducersThatKeepRingingDoNotOccupyTheDaemon) {
  StartDaemon();
  std::vector<std::unique_ptr<Child>> ringers;
  while (ringers.size() < 8) {
    ringers.push_back(std::make_unique<Child>(Words{BuildPath("programs/rogue")}, Environment()));
    ringers.back()->Ask("ring");
    WaitUntil("it is recorded", [&] { return StateOf(*ringers.back()) == "running"; });
  }
  const auto cpu_of_ringers = [&] {
    model::Nanos sum = 0;
    for (const auto& ringer : ringers) sum += ReadCpuTime(ringer->pid()).value();
    return sum;
  };
  const model::Nanos ringers_before = cpu_of_ringers();
  const model::Nanos daemon_before = ReadCpuTime(daemon_->pid()).value();
  WaitUntil("they have rung for two seconds",
            [&] { return cpu_of_ringers() - ringers_before > 2 * model::kSecond; });
  // With a thread that answered every ring, the daemon would use as much as they do.
  EXPECT_LT(ReadCpuTime(daemon_->pid()).value() - daemon_before,
            (cpu_of_ringers() - ringers_before) / 5);

  const auto emitter = StartEmitter("--buffer 256k --on-full wait");
  EXPECT_EQ(emitter->Ask("ticks 100000"), "100000");
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 100000);
}

}  // namespace
}  // namespace tailfin::testing
