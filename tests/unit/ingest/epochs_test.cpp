#include "daemon/ingest/epochs.hpp"

#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

class EpochsTest : public ::testing::Test {
 protected:
  bool IsAbandoned(size_t index) {
    epochs_.Observe();
    return epochs_.IsAbandoned(producer_.memory->ListBlocks().at(index));
  }

  Producer producer_;
  ManualBarrier barrier_;
  daemon::Epochs epochs_{*producer_.memory, barrier_};
};

TEST_F(EpochsTest, AnIdleThreadsBlockIsAbandonedByTheNextEpoch) {
  producer_.OpenBlock(0);
  EXPECT_FALSE(IsAbandoned(0));
  epochs_.Advance();
  EXPECT_EQ(producer_.layout().header().epoch, 2);
  producer_.OpenBlock(0);
  EXPECT_TRUE(IsAbandoned(0));
  EXPECT_FALSE(IsAbandoned(1));
  EXPECT_EQ(epochs_.oldest_in_use(), 2);
}

TEST_F(EpochsTest, AThreadThatIsInAnotherWriteAtEachLookGivesUpItsOlderBlocks) {
  producer_.OpenBlock(0);
  auto& busy = producer_.Slot(0).busy[0];
  ++busy;
  epochs_.Advance();
  EXPECT_FALSE(IsAbandoned(0));
  busy += 2;
  producer_.OpenBlock(0);
  epochs_.Advance();
  EXPECT_TRUE(IsAbandoned(0));
  EXPECT_FALSE(IsAbandoned(1)) << "the second write may have read the epoch of this block";
}

TEST_F(EpochsTest, AWriterInAnyLaneKeepsItsBlocksAndItsEpochThroughManyAdvances) {
  for (size_t lane = 0; lane < wire::kLanes; ++lane) {
    const wire::Epoch began_in = epochs_.current();
    producer_.OpenBlock(0);
    producer_.OpenBlock(1);
    ++producer_.Slot(1).busy[lane];
    for (int count = 0; count < 3; ++count) {
      epochs_.Advance();
      EXPECT_TRUE(IsAbandoned(2 * lane));
      EXPECT_FALSE(IsAbandoned(2 * lane + 1));
      EXPECT_LE(epochs_.oldest_in_use(), began_in);
    }
    ++producer_.Slot(1).busy[lane];
    EXPECT_TRUE(IsAbandoned(2 * lane + 1));
    EXPECT_EQ(epochs_.oldest_in_use(), epochs_.current());
  }
}

TEST_F(EpochsTest, AWriterThatIsAlwaysBusyButMovesOnHoldsNothingBack) {
  producer_.OpenBlock(0);
  ++producer_.Slot(0).busy[0];
  epochs_.Advance();
  EXPECT_FALSE(IsAbandoned(0));
  producer_.Slot(0).busy[0] += 2;
  EXPECT_TRUE(IsAbandoned(0));
}

// Until the barrier has passed, a writer's mark may still be in its processor's store buffer.
TEST_F(EpochsTest, NothingIsConcludedBeforeTheBarrier) {
  barrier_.is_instant = false;
  producer_.OpenBlock(0);
  epochs_.Advance();
  EXPECT_FALSE(IsAbandoned(0));
  ++producer_.Slot(0).busy[0];
  barrier_.Pass();
  EXPECT_FALSE(IsAbandoned(0));
  ++producer_.Slot(0).busy[0];
  EXPECT_TRUE(IsAbandoned(0));
}

TEST_F(EpochsTest, ABarrierCoversOnlyTheEpochsThatWereStoredBeforeIt) {
  barrier_.is_instant = false;
  epochs_.Advance();
  producer_.OpenBlock(0);
  epochs_.Advance();
  barrier_.Pass();
  EXPECT_FALSE(IsAbandoned(0));
  EXPECT_EQ(epochs_.oldest_in_use(), 2);
  barrier_.Pass();
  EXPECT_TRUE(IsAbandoned(0));
  EXPECT_EQ(epochs_.oldest_in_use(), 3);
}

TEST_F(EpochsTest, AnImpossibleCountOfSlotsIsCutToThoseThatExist) {
  producer_.OpenBlock(0);
  producer_.layout().header().slots_used = UINT32_MAX;
  epochs_.Advance();
  EXPECT_TRUE(IsAbandoned(0));
}

TEST(KernelBarrier, BothKindsPass) {
  daemon::MemoryBarrier& barrier = daemon::MemoryBarrier::Real();
  for (const bool is_expedited : {true, false}) {
    const auto ticket = barrier.Request(is_expedited);
    WaitUntil("the barrier has passed", [&] { return barrier.HasPassed(ticket); });
    EXPECT_FALSE(barrier.HasPassed(ticket + 1'000'000));
  }
}

}  // namespace
}  // namespace tailfin::testing
