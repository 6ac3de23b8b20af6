// Who pays when the budget is spent, and what `--keep` removes.
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

class Eviction : public StoreTest {
 protected:
  static constexpr uid_t kGuest = 60'001, kOtherGuest = 60'002;

  bool IsListed(const model::Process& process) const {
    return repository_->Find(process.stream).has_value();
  }
};

TEST_F(Eviction, TheLargestProcessPaysWithItsOldestAndItIsCounted) {
  Open({.budget = 1 << 20});
  const model::Process quiet = Start(), noisy = Start();
  Write(quiet, 5);
  Write(noisy, 100, 30'000);
  EXPECT_EQ(Numbers(quiet), Sequence(0, 5));
  const auto evicted = static_cast<int64_t>(Stored(noisy).evicted_events);
  EXPECT_THAT(evicted, ::testing::AllOf(::testing::Gt(65), ::testing::Lt(75)));
  EXPECT_EQ(Numbers(noisy), Sequence(evicted, 100));

  // The next daemon does not take the evicted chunks for deleted ones.
  SaveCrashImage();
  OpenCrashImage();
  EXPECT_EQ(Stored(noisy).evicted_events, evicted);
  EXPECT_FALSE(Stored(noisy).is_behind());
}

TEST_F(Eviction, TheControlThreadAddsStreamsToAFullBudgetWithoutTouchingAFile) {
  Open({.budget = 1 << 20});
  for (int run = 0; run < 100; ++run) RunBriefly("true");
  const size_t streams = repository_->List().size();
  ASSERT_LT(streams, 100);
  const auto add = [&](uint32_t pid) {
    return repository_->AddStreamWithoutEvicting({{pid, "new", "host", pid}, ""}, "", false, true);
  };
  uint32_t pid = 1'000'000;
  while (add(pid)) ++pid;
  const uint64_t usage = DiskUsage();
  for (int count = 0; count < 100; ++count) EXPECT_FALSE(add(++pid));
  EXPECT_EQ(repository_->List().size(), streams + pid - 1'000'000 + 1);
  EXPECT_EQ(DiskUsage(), usage);

  // Either of these writes the record, so that the next daemon knows the stream.
  const model::Process saved{pid, "new", "host", pid}, written{pid - 1, "new", "host", pid - 1};
  repository_->SaveStream(saved.stream);
  Write(written);
  EXPECT_LE(DiskUsage(), 1 << 20);
  SaveCrashImage();
  OpenCrashImage();
  EXPECT_EQ(Stored(saved).identity.process, saved);
  EXPECT_EQ(Stored(written).identity.process, written);
  EXPECT_EQ(Numbers(written), Sequence(0, 1));
}

TEST_F(Eviction, TheUserWhoHoldsMostPaysHoweverSmallTheirProcesses) {
  Open({.budget = 1 << 20});
  const model::Process large = Start("app", kGuest);
  Write(large, 12, 30'000);
  std::vector<model::Process> flood(8);
  for (model::Process& process : flood) process = Start("app", kOtherGuest);
  for (int round = 0; round < 10; ++round) {
    for (const model::Process& process : flood) Write(process, 1, 30'000);
  }
  EXPECT_EQ(Numbers(large), Sequence(0, 12));
  EXPECT_EQ(repository_->List(0, kGuest).size(), 1);
  EXPECT_THAT(repository_->List(large.pid, kOtherGuest), ::testing::IsEmpty());
}

TEST_F(Eviction, ManyShortProcessesDisplaceOnlyTheirOwnEarlierRunsOldestFirst) {
  Open({.budget = 1 << 20});
  const model::Process living = Start("service");
  Write(living, 10, 10'000);
  const model::Process ended = RunBriefly("backup");
  std::vector<model::Process> runs;
  for (int run = 0; run < 200; ++run) {
    runs.push_back(RunBriefly("true"));
    if (run == 100) Open(limits_);  // The order outlives the daemon.
  }
  EXPECT_EQ(Numbers(living), Sequence(0, 10));
  EXPECT_EQ(Numbers(ended), Sequence(0, 1));
  EXPECT_FALSE(IsListed(runs.front()));
  EXPECT_TRUE(IsListed(runs.back()));
  EXPECT_TRUE(std::ranges::is_partitioned(runs, [&](const auto& run) { return !IsListed(run); }));
}

TEST_F(Eviction, ALargeEndedProcessPaysBeforeSmallOlderOnesOfItsName) {
  Open({.budget = 1 << 20});
  const model::Process small = RunBriefly("app");
  const model::Process large = RunBriefly("app", 25, 30'000);
  Write(Start("app"), 10, 30'000);
  EXPECT_EQ(Numbers(small), Sequence(0, 1));
  EXPECT_GT(Stored(large).evicted_events, 0);
}

TEST_F(Eviction, AChunkExpiresWithItsLastEventAndAnEndedProcessWithItsLastChunk) {
  Open({.keep = kHour});
  const model::Process living = Start(), ended = Start();
  for (int chunk = 0; chunk < 3; ++chunk) {
    Write(living);
    Write(ended);
    Pass(10 * kMinute);
  }
  End(ended);
  Pass(30 * kMinute - model::kSecond);
  EXPECT_EQ(Numbers(ended), Sequence(0, 3));
  for (int expired = 1; expired < 3; ++expired) {
    Pass(expired == 1 ? 3 * model::kSecond : 10 * kMinute);
    EXPECT_EQ(Numbers(living), Sequence(expired, 3));
    EXPECT_EQ(Numbers(ended), Sequence(expired, 3));
  }
  EXPECT_TRUE(repository_->HasEvictedNoStream());
  Pass(10 * kMinute);
  EXPECT_FALSE(IsListed(ended));
  EXPECT_FALSE(repository_->HasEvictedNoStream());
  EXPECT_EQ(Stored(living).evicted_events, 3);
}

TEST_F(Eviction, AnOpenChunkThatIsEvictedRefusesItsNextBlock) {
  Open({.keep = kHour});
  const model::Process process = Start();
  TestChunk chunk(*repository_, process);
  AddEvent(chunk, process);
  chunk.Write();
  Pass(2 * kHour);
  AddEvent(chunk, process);
  chunk.Seal();
  EXPECT_EQ(Stored(process).evicted_events, 1);
  EXPECT_EQ(Numbers(process), Sequence(1, 2));
}

TEST_F(Eviction, TheReaderOfAPrivateRepositoryLearnsOfProcessesThatWentAltogether) {
  Open({.budget = 256 << 10}, false);
  for (int run = 0; run < 100; ++run) RunBriefly("true");
  uint64_t kept = 0, evicted = 0;
  for (const daemon::StoredStream& stream : repository_->List()) {
    kept += Read(stream).events.size();
    evicted += stream.evicted_events;
  }
  EXPECT_GT(evicted, 50);
  EXPECT_EQ(kept + evicted, 100);
  EXPECT_LE(DiskUsage(), limits_.budget);
}

TEST_F(Eviction, APrivateRepositorySumsUpAllButTheLastThousandThatWentAltogether) {
  MoveToMemory();
  Open({.budget = 256 << 10}, false);
  for (int run = 0; run < 1500; ++run) RunBriefly("true");
  const std::vector<daemon::StoredStream> list = repository_->List();
  uint64_t events = 0;
  for (const daemon::StoredStream& stream : list) {
    events += Read(stream).events.size() + stream.evicted_events;
  }
  EXPECT_EQ(events, 1500);
  EXPECT_LT(list.size(), 1024 + 64);
}

}  // namespace
}  // namespace tailfin::testing
