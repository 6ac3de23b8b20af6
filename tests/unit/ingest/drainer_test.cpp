#include "daemon/ingest/drainer.hpp"

#include <random>

#include "tests/unit/ingest/producer.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

// Stands for the end of the daemon, so nothing may catch it as a std::exception.
struct Killed {};

// A disk in memory, on which the next append can fail or be the daemon's last act.
class FakeDisk final : public daemon::ChunkOutput {
 public:
  enum class Fate { kWorks, kRefuses, kKilledBefore, kKilledAfter };

  model::Nanos BeginChunk() override { return ++last_start_; }
  void Append(const std::string& records, const tfin::ChunkTotals& totals,
              bool /*seals*/) override {
    const Fate fate = std::exchange(next, Fate::kWorks);
    if (fate == Fate::kRefuses) throw daemon::DiskRefusal("the disk is full");
    if (fate == Fate::kKilledBefore) throw Killed();  // NOLINT(bugprone-std-exception-baseclass)
    bytes += records;
    last_serial = std::max(last_serial, totals.last_serial);
    if (fate == Fate::kKilledAfter) throw Killed();  // NOLINT(bugprone-std-exception-baseclass)
  }

  Fate next = Fate::kWorks;
  std::string bytes;
  uint64_t last_serial = 0;

 private:
  model::Nanos last_start_ = model::Now();
};

class DrainerTest : public Test {
 protected:
  DrainerTest() { Restart(); }

  // Forgets all that a daemon keeps in its own memory.
  void Restart() {
    drainer_.reset();
    series_.reset();
    definitions_.emplace(sandbox_.Path("definitions"), producer_.layout().header().epoch, account_);
    series_.emplace(disk_, model::Process{7, "app", "host", 7}, *definitions_);
    drainer_.emplace(*producer_.memory, *series_,
                     daemon::Drainer::Stored{disk_.last_serial, clock_.Now()}, barrier_, clock_);
  }
  size_t Drain() { return drainer_->Drain({}); }
  void Rotate() {
    series_->Seal();
    drainer_->AdvanceEpoch();
    Drain();
  }
  void Drop(uint64_t events) {
    producer_.layout().header().losses[0].events += events;
    producer_.layout().header().losses[0].bytes += 32 * events;
  }

  const Sandbox sandbox_;
  Producer producer_;
  ManualClock clock_;
  ManualBarrier barrier_;
  FakeDisk disk_;
  daemon::Account account_;
  std::optional<daemon::Definitions> definitions_;
  std::optional<daemon::ChunkSeries> series_;
  std::optional<daemon::Drainer> drainer_;
};

TEST_F(DrainerTest, AnOpenBlockIsReadAsItGrowsAndFreedOnceClosed) {
  wire::BlockHeader& block = producer_.OpenBlock(0, Producer::Definitions() + producer_.Ticks(2));
  Drain();
  const std::string more = producer_.Ticks(3);
  Producer::Commit(block, more);
  EXPECT_EQ(Drain(), more.size());
  EXPECT_EQ(Drain(), 0);
  EXPECT_EQ(producer_.CountSpansInUse(), 1);
  block.committed |= wire::BlockHeader::kClosed;
  Drain();
  EXPECT_EQ(producer_.CountSpansInUse(), 0);
  EXPECT_EQ(TickNumbers(ReadChunks(disk_.bytes)), FirstNumbers(5));
}

TEST_F(DrainerTest, WhateverBecomesOfEachWriteEveryEventAndDropIsStoredOnce) {
  std::mt19937 random(14);
  uint64_t dropped = 0;
  producer_.Publish(Producer::Definitions());
  for (int round = 0; round < 300; ++round) {
    if (producer_.CountSpansInUse() < 15) producer_.Publish(producer_.Ticks(1 + random() % 5));
    if (random() % 3 == 0) Drop(2), dropped += 2;
    disk_.next = static_cast<FakeDisk::Fate>(random() % 4);
    try {
      Drain();
    } catch (const daemon::DiskRefusal&) {
      series_->Abandon();
    } catch (const Killed&) {
      Restart();
    }
  }
  disk_.next = FakeDisk::Fate::kWorks;
  Drain();
  const Recording recording = ReadChunks(disk_.bytes);
  EXPECT_EQ(TickNumbers(recording), FirstNumbers(producer_.emitted()));
  EXPECT_EQ(recording.dropped, dropped);
  EXPECT_THAT(recording.OfType("app.Tick"), Each(Field(&Event::thread, "main")));
  EXPECT_EQ(producer_.CountSpansInUse(), 0);
}

TEST_F(DrainerTest, MemoryIsNotFreedBeforeItsBlockIsOnDisk) {
  producer_.Publish(Producer::Definitions() + producer_.Ticks(1));
  disk_.next = FakeDisk::Fate::kRefuses;
  EXPECT_THROW(Drain(), daemon::DiskRefusal);
  EXPECT_EQ(producer_.CountSpansInUse(), 1);
}

// The next daemon takes a serial that is not on disk for a chunk that somebody has deleted.
TEST_F(DrainerTest, OnlyABlockOnDiskUsesUpASerial) {
  producer_.OpenBlock(0, Producer::Definitions());
  Drain();
  EXPECT_EQ(producer_.layout().header().durable_serial, 0);
  producer_.Publish(producer_.Ticks(1));
  Drain();
  Rotate();
  EXPECT_EQ(producer_.CountSpansInUse(), 0);
  EXPECT_EQ(producer_.layout().header().durable_serial, disk_.last_serial);
}

TEST_F(DrainerTest, AnEventFindsADefinitionThatALaterBlockHas) {
  producer_.Publish(Producer::Definitions() + producer_.Ticks(1, 5));
  producer_.Publish(Producer::Class(5, "Late"));
  Drain();
  const Recording recording = ReadChunks(disk_.bytes);
  EXPECT_EQ(recording.OfType("app.Tick").at(0).fields.at("class"), "Late");
  EXPECT_THAT(recording.OfType("jdk.DataLoss"), IsEmpty());
}

TEST_F(DrainerTest, AWriterThatStallsAcrossRotationsStillGetsItsNames) {
  wire::BlockHeader& block =
      producer_.OpenBlock(0, Producer::Definitions() + Producer::Class(5, "Stalled"));
  ++producer_.Slot(0).busy[0];
  for (int count = 0; count < 5; ++count) Rotate();
  Producer::Commit(block, producer_.Ticks(1, 5));
  ++producer_.Slot(0).busy[0];
  Drain();
  EXPECT_EQ(ReadChunks(disk_.bytes).OfType("app.Tick").at(0).fields.at("class"), "Stalled");
  EXPECT_EQ(producer_.CountSpansInUse(), 0);
  EXPECT_FALSE(definitions_->Find(wire::Artifact::kClass, 5));
}

TEST_F(DrainerTest, QuietThreadsThatPinThePoolLoseTheirBlocksOnceTheBarrierHasPassed) {
  barrier_.is_instant = false;
  for (uint32_t slot = 0; slot < 12; ++slot) producer_.OpenBlock(slot);
  for (int count = 0; count < 3; ++count) {
    Drain();
    EXPECT_TRUE(drainer_->can_free_more());
  }
  EXPECT_EQ(producer_.CountSpansInUse(), 12);
  barrier_.Pass();
  Drain();
  EXPECT_EQ(producer_.CountSpansInUse(), 0);
  EXPECT_FALSE(drainer_->can_free_more());
}

TEST_F(DrainerTest, StalledWritersThatPinThePoolDoNotMakeItSpin) {
  for (uint32_t slot = 0; slot < 12; ++slot) {
    producer_.OpenBlock(slot);
    ++producer_.Slot(slot).busy[0];
  }
  Drain();
  Drain();
  EXPECT_FALSE(drainer_->can_free_more());
  EXPECT_EQ(producer_.CountSpansInUse(), 12);
}

TEST_F(DrainerTest, ALossCoversTheTimeSinceTheLastDrainThatWorked) {
  Drain();
  const model::Nanos began = clock_.Now();
  clock_.Advance(model::kSecond);
  Drop(3);
  disk_.next = FakeDisk::Fate::kRefuses;
  EXPECT_THROW(Drain(), daemon::DiskRefusal);
  series_->Abandon();
  clock_.Advance(model::kSecond);
  Drain();
  const Event loss = ReadChunks(disk_.bytes).OfType("jdk.DataLoss").at(0);
  EXPECT_EQ(loss.Number("count"), 3);
  EXPECT_EQ(loss.fields.at("cause"), "buffer full");
  EXPECT_EQ(loss.start, began);
  EXPECT_EQ(loss.duration, 2 * model::kSecond);
}

}  // namespace
}  // namespace tailfin::testing
