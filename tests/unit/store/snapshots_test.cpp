// What a snapshot keeps, and when it has to go.
#include <filesystem>

#include "proto/control.pb.h"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

class Snapshots : public StoreTest {
 protected:
  uint64_t Crash(const model::Process& process) {
    const uint64_t number = repository_->BeginSnapshot(process.stream, "crash", clock_.Now(), {});
    End(process);
    return number;
  }

  uint64_t TakeSnapshot(const model::Process& process) {
    const uint64_t number = repository_->BeginSnapshot(process.stream, "asked", clock_.Now(), {});
    repository_->UpdateSnapshot(number, *repository_->FindToRead(process.stream), "", true);
    return number;
  }

  std::vector<int64_t> NumbersOf(uint64_t snapshot) const {
    return NumbersIn(Read(repository_->ListSnapshots(snapshot).at(0)));
  }
};

TEST_F(Snapshots, OneThatIsPendingTakesEachChunkOfItsWindowBeforeThatExpires) {
  Open({.keep = kMinute});
  const model::Process process = Start();
  Write(process, 2);
  Pass(model::kSecond);
  const model::Nanos now = clock_.Now();
  const uint64_t number =
      repository_->BeginSnapshot(process.stream, "asked", now, {now, now + kHour});
  for (int chunk = 0; chunk < 5; ++chunk) {
    Write(process);
    Pass(13 * kMinute);
  }
  Write(process);
  EXPECT_EQ(repository_->ListPendingSnapshots(process.stream).size(), 1);
  End(process);
  EXPECT_THAT(repository_->ListPendingSnapshots(process.stream), ::testing::IsEmpty());
  Pass(kHour);
  EXPECT_THAT(repository_->List(), ::testing::IsEmpty());
  EXPECT_EQ(NumbersOf(number), Sequence(2, 7));
  Open(limits_);
  EXPECT_EQ(NumbersOf(number), Sequence(2, 7));
}

TEST_F(Snapshots, AChunkThatTwoHaveCountsOnceAndGoesWithTheLast) {
  Open({.keep = kMinute});
  const model::Process process = Start();
  Write(process, 1, 100'000);
  const uint64_t first = TakeSnapshot(process), second = Crash(process);
  Pass(kHour);
  const uint64_t chunk = 25 * 4096, own = 2 * 4096;
  EXPECT_EQ(repository_->bytes(), chunk + 2 * own);
  EXPECT_FALSE(repository_->RemoveSnapshot(first, 60'001));
  EXPECT_TRUE(repository_->RemoveSnapshot(first, geteuid()));
  EXPECT_EQ(repository_->bytes(), chunk + own);
  EXPECT_EQ(NumbersOf(second), Sequence(0, 1));
}

TEST_F(Snapshots, AProgramThatCrashesAgainAndAgainPaysWithItsOwn) {
  // Runs from a thirtieth of the budget to more than all of it, under either name.
  for (const int chunks : {2, 10, 40}) {
    for (const char* const name : {"noisy", "service"}) {
      SCOPED_TRACE(std::string(name) + " " + std::to_string(chunks));
      repository_.reset();
      std::filesystem::remove_all(state_);
      Open({.budget = 2 << 20});
      const model::Process living = Start("service"), ended = Start("service");
      Write(living, 3, 3000);
      Write(ended, 3, 3000);
      const uint64_t of_living = TakeSnapshot(living), of_ended = Crash(ended);
      uint64_t last = 0;
      for (int crash = 0; crash < 20; ++crash) {
        const model::Process noisy = Start(name);
        Write(noisy, chunks, 60'000);
        last = Crash(noisy);
        ASSERT_LE(DiskUsage(), limits_.budget);
      }
      EXPECT_EQ(Numbers(living), Sequence(0, 3));
      EXPECT_EQ(Numbers(ended), Sequence(0, 3));
      EXPECT_EQ(NumbersOf(of_living), Sequence(0, 3));
      EXPECT_EQ(NumbersOf(of_ended), Sequence(0, 3));
      EXPECT_EQ(NumbersOf(last).back(), chunks - 1);
      EXPECT_LT(repository_->ListSnapshots().size(), 22);
    }
  }
}

TEST_F(Snapshots, OneOfOverHalfTheBudgetOutlastsAFloodOfOrdinaryEvents) {
  Open({.budget = 2 << 20});
  const model::Process process = Start();
  Write(process, 22, 60'000);
  const uint64_t number = TakeSnapshot(process);
  Write(process, 100, 60'000);
  EXPECT_EQ(NumbersOf(number), Sequence(0, 22));
  EXPECT_EQ(Numbers(process).back(), 121);
  EXPECT_LE(DiskUsage(), limits_.budget);
}

TEST_F(Snapshots, BeyondAThousandTheProgramThatHasMostPays) {
  Open();
  const uint64_t quiet = Crash(Start("service"));
  const model::Process noisy = Start("noisy");
  for (int count = 0; count < 1001; ++count) repository_->BeginSnapshot(noisy.stream, "", 0, {});
  const std::vector<control::Snapshot> list = repository_->ListSnapshots();
  ASSERT_EQ(list.size(), 1000);
  EXPECT_EQ(list[0].number(), quiet);
  EXPECT_EQ(list[1].number(), quiet + 3);
}

TEST_F(Snapshots, AfterAKillOneHasAllOfTheChunkThatWasOpen) {
  Open();
  const model::Process process = Start();
  TestChunk chunk(*repository_, process);
  AddEvent(chunk, process);
  chunk.Write();
  const uint64_t number = repository_->BeginSnapshot(process.stream, "asked", clock_.Now(), {});
  AddEvent(chunk, process);
  chunk.Write();
  EXPECT_EQ(NumbersOf(number), Sequence(0, 1));
  SaveCrashImage();
  OpenCrashImage();
  EXPECT_EQ(NumbersOf(number), Sequence(0, 2));
}

}  // namespace
}  // namespace tailfin::testing
