// A committed event survives the death of the process or of the daemon, and loss is counted.
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <filesystem>
#include <random>
#include <thread>

#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
constexpr int kWriters = 4;

class Survival : public Recorder {
 protected:
  std::unique_ptr<Child> StartFlood(const std::string& settings = "") {
    auto emitter = StartEmitter(settings);
    emitter->Ask("flood " + std::to_string(kWriters) + " " + Path("counts"));
    WaitUntil("every writer has begun", [&] { return std::ranges::min(Committed()) > 0; });
    return emitter;
  }

  std::vector<int64_t> Committed() const {
    std::vector<int64_t> counts(kWriters);
    ReadWholeFile(Path("counts"))->copy(reinterpret_cast<char*>(counts.data()), kWriters * 8);
    return counts;
  }

  // The process is dead or stopped, perhaps between an event's commit and the count of it.
  uint64_t ExpectEveryCommittedEvent(const Child& emitter) {
    Numbers numbers = DumpNumbers({emitter.pid_text()});
    const std::vector<int64_t> committed = Committed();
    EXPECT_EQ(numbers.by_thread.size(), kWriters);
    EXPECT_EQ(numbers.wrong_texts, 0);
    EXPECT_THAT(numbers.loss_causes, ::testing::Not(HasSubstr("names")));
    for (int writer = 0; writer < kWriters; ++writer) {
      const std::vector<int64_t>& kept = numbers.by_thread["writer-" + std::to_string(writer)];
      EXPECT_TRUE(CountsFromZero(kept));
      EXPECT_THAT(kept.size() - committed[writer], ::testing::AnyOf(0, 1));
    }
    return numbers.count;
  }

  // The moment is the point of these tests; nothing waits for anything here.
  void PassRandomTime(int most_microseconds) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % most_microseconds));
  }

  std::mt19937 random_{7};  // NOLINT(cert-msc51-cpp): seeded on purpose.
};

TEST_F(Survival, SigkillAtRandomMomentsLosesNoCommittedEvent) {
  StartDaemon({"--rotate", "10ms", "--budget", "64M"});
  uint64_t events = 0;
  const int kills = Scale("TAILFIN_TEST_KILLS", kIsSanitized ? 5 : 25);
  for (int kill = 0; kill < kills && !HasFailure(); ++kill) {
    const auto emitter = StartFlood(kill % 2 == 0 ? "--buffer 256k" : "");
    PassRandomTime(30'000);
    ASSERT_EQ(emitter->Kill().status, 128 + SIGKILL);
    events += ExpectEveryCommittedEvent(*emitter);
  }
  RecordProperty("events", std::to_string(events));
  TearDown();  // Or it might merge a file away.
  daemon_.reset();
  for (const std::string& chunk : ChunkFiles()) {
    if (random_() % 8 == 0) MustRun({"verify", chunk});
  }
}

// Every instruction is a step of publication: taking a slot and a block, defining the thread and
// the type, tagging, and committing.
TEST_F(Survival, SigkillAtEachInstructionOfAnEventLeavesAllOfItOrNothing) {
  if (kIsSanitized) GTEST_SKIP() << "a sanitizer's own instructions outnumber ours";
  StartDaemon();
  const int stride = Scale("TAILFIN_TEST_INSTRUCTION_STRIDE", 7);
  int last = 0;
  for (bool is_done = false; !is_done; last += is_done ? 0 : stride) {
    const auto emitter = StartEmitter();
    emitter->WriteLine("traced " + std::to_string(last));
    int status = 0;
    ASSERT_EQ(waitpid(emitter->pid(), &status, 0), emitter->pid());
    for (int step = 0; step < last && !is_done; ++step) {
      ASSERT_EQ(ptrace(PTRACE_SINGLESTEP, emitter->pid(), nullptr, nullptr), 0);
      waitpid(emitter->pid(), &status, 0);
      is_done = WSTOPSIG(status) == SIGUSR1;
    }
    emitter->Kill();
  }
  const Numbers numbers = DumpNumbers({"--all"});
  EXPECT_EQ(numbers.loss_causes, "");
  ASSERT_EQ(numbers.by_thread.size(), 1);
  // Once the event is there, it is there after every later instruction. Addresses differ between
  // processes, and with them the way through libc, by a few instructions.
  constexpr int kJitter = 16;
  const std::vector<int64_t>& survived = numbers.by_thread.at("emitter");
  EXPECT_GT(survived.front(), 100);
  EXPECT_EQ(survived.back(), last);
  EXPECT_LT(survived.front(), last - 2 * kJitter);
  for (int step = last; step > survived.front() + kJitter; step -= stride) {
    EXPECT_THAT(survived, ::testing::Contains(step));
  }
  RecordProperty("instructions", last);
}

TEST_F(Survival, AStoppedProcessDumpsLikeARunningOne) {
  StartDaemon({"--rotate", "10ms"});
  const auto emitter = StartFlood();
  for (int round = 0; round < 3; ++round) {
    PassRandomTime(10'000);
    emitter->Stop();
    EXPECT_EQ(StateOf(*emitter), "stopped");
    ExpectEveryCommittedEvent(*emitter);
    if (round < 2) emitter->Signal(SIGCONT);
  }
}

TEST_F(Survival, KillingTheDaemonLosesAndRepeatsNothing) {
  const Words flags = {"--rotate", "10ms"};
  StartDaemon(flags);
  const auto emitter = StartFlood("--buffer 1M");
  for (int kill = 0; kill < Scale("TAILFIN_TEST_DAEMON_KILLS", kIsSanitized ? 4 : 15); ++kill) {
    emitter->Signal(SIGCONT);
    PassRandomTime(15'000);
    KillDaemon();
    // A stopped agent cannot help the next daemon, which has to find the memory by itself.
    emitter->Stop();
    StartDaemon(flags);
  }
  ExpectEveryCommittedEvent(*emitter);
  TearDown();  // Or it might merge a file away.
  daemon_.reset();
  for (const std::string& chunk : ChunkFiles()) {
    if (random_() % 8 == 0) MustRun({"verify", chunk});
  }
}

TEST_F(Survival, ADefinitionThatOnlyAnEarlierDaemonDrainedStillNamesEvents) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 10");
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 10);
  KillDaemon();
  EXPECT_EQ(emitter->Ask("ticks 10"), "10");
  StartDaemon();
  Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.by_thread["emitter"].size(), 20);
  EXPECT_EQ(numbers.loss_causes, "");
}

TEST_F(Survival, KeptPlusDroppedIsEmittedWhateverHappensToTheDaemon) {
  StartDaemon();
  const auto emitter = StartEmitter("--buffer 256k");
  uint64_t emitted = 0, committed = 0;
  const auto emit = [&] {
    emitted += 50000;
    committed += std::stoull(emitter->Ask("ticks 50000"));
  };
  daemon_->Stop();
  emit();
  EXPECT_LT(committed, 50000);
  for (int second = Scale("TAILFIN_TEST_STOPPED_SECONDS", 0); second > 0; --second) {
    sleep(1);  // The length of the stop is what the full size tests.
    emit();
  }
  daemon_->Signal(SIGCONT);
  DumpToFile({emitter->pid_text()});
  emit();
  KillDaemon();
  emit();
  StartDaemon();
  emit();
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, committed);
  EXPECT_EQ(numbers.count + numbers.dropped, emitted);
  EXPECT_THAT(numbers.loss_causes, HasSubstr("buffer full"));
}

TEST_F(Survival, WithoutADaemonNothingIsRecordedUntilOneAppears) {
  const auto emitter = StartEmitter();
  EXPECT_EQ(emitter->Ask("ticks 100"), "0");
  StartDaemon();
  WaitUntil("the agent finds the daemon", [&] { return emitter->Ask("ticks 1") == "1"; });
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 1);
  EXPECT_EQ(numbers.dropped, 0);
}

TEST_F(Survival, WaitingWhenFullDropsNothingAndGivesUpOnAStoppedDaemon) {
  StartDaemon();
  const auto emitter = StartEmitter("--buffer 256k --on-full wait");
  // The whole buffer holds a tenth of these.
  EXPECT_EQ(emitter->Ask("ticks 100000"), "100000");
  daemon_->Stop();
  EXPECT_LT(std::stoi(emitter->Ask("ticks 100000")), 100000);
  daemon_->Signal(SIGCONT);
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count + numbers.dropped, 200000);
}

TEST_F(Survival, TheDeathOfBothIsMarkedAsAGap) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 10");
  DumpToFile({emitter->pid_text()});
  KillDaemon();
  emitter->Ask("ticks 10");
  emitter->Kill();
  StartDaemon();
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 10);
  EXPECT_EQ(numbers.loss_causes, "the process ended while no daemon ran;");
  EXPECT_EQ(StateOf(*emitter), "exited");
}

TEST_F(Survival, AnOpenChunkThatIsDeletedCostsOnlyWhatItHeld) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 10");
  DumpToFile({emitter->pid_text()});
  for (const std::string& chunk : ChunkFiles()) std::filesystem::remove(chunk);
  emitter->Ask("ticks 5");
  Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_THAT(numbers.by_thread["emitter"], ::testing::ElementsAre(10, 11, 12, 13, 14));
}

}  // namespace
}  // namespace tailfin::testing
