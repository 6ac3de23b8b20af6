// The repository on a disk that fails or is full, through the seam under File.
#include <sys/stat.h>

#include "proto/control.pb.h"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

class FailingDisk : public StoreTest {
 protected:
  FailingDisk() {
    Open();
    process_ = Start();
  }
  ~FailingDisk() override { repository_.reset(); }

  // A full disk still takes what fits in the blocks of a file that is no chunk.
  ssize_t Write(int fd, const void* bytes, size_t size) override {
    struct stat status {};
    fstat(fd, &status);
    const bool has_blocks = size <= static_cast<size_t>(status.st_blocks) * 512;
    if (room_ == 0 || (is_full_ && (!has_blocks || PathOf(fd).ends_with(".tfin")))) {
      errno = room_ == 0 ? EIO : ENOSPC;
      return -1;
    }
    size = std::min({size, room_, longest_write_});
    room_ -= size;
    return Disk::Write(fd, bytes, size);
  }
  using StoreTest::Write;

  void Queue(const model::Process& process, size_t text_size = 0) {
    TestChunk chunk(*repository_, process);
    AddEvent(chunk, process, text_size);
    chunk.Queue();
  }

  // Each event is there once, or counted.
  Recording Dump(const model::Process& process) {
    Recording recording = Read(Stored(process));
    const std::vector<int64_t> numbers = NumbersIn(recording);
    EXPECT_EQ(std::set(numbers.begin(), numbers.end()).size(), numbers.size());
    EXPECT_EQ(numbers.size() + recording.dropped, emitted_[process.stream]);
    return recording;
  }

  void Recover() {
    room_ = SIZE_MAX;
    is_full_ = false;
    repository_->Maintain();
    EXPECT_FALSE(repository_->IsBehind(process_.stream));
  }

  void ExpectOneLoss(const model::Process& process, int64_t count, model::TimeRange window) {
    const std::vector<Event> losses = Dump(process).OfType("jdk.DataLoss");
    ASSERT_EQ(losses.size(), 1);
    EXPECT_EQ(losses[0].Number("count"), count);
    EXPECT_EQ(losses[0].fields.at("cause"), daemon::kDiskTookNoMoreUntilEnd);
    EXPECT_EQ(losses[0].start, window.from);
    EXPECT_EQ(losses[0].start + losses[0].duration, window.to);
  }

  // Gives the times of the first and the last event.
  model::TimeRange WriteOverAMinute(const model::Process& process, int chunks) {
    Write(process);
    const model::Nanos first = clock_.Now();
    Pass(kMinute);
    Write(process, chunks - 1);
    return {first, clock_.Now()};
  }

  model::Process process_;
  size_t room_ = SIZE_MAX, longest_write_ = SIZE_MAX;
  bool is_full_ = false;
};

TEST_F(FailingDisk, ShortWritesAndAnErrorAfterAnyByteLoseNothing) {
  longest_write_ = 7;
  for (size_t room = 0; room < 600; room += 5) {
    room_ = room;
    TestChunk chunk(*repository_, process_);
    for (int block = 0; block < 2; ++block) {
      AddEvent(chunk, process_);
      AddEvent(chunk, process_);
      chunk.Write();
    }
    chunk.Seal();
  }
  room_ = 0;
  EXPECT_EQ(Dump(process_).dropped, 0);
  Recover();
  EXPECT_EQ(Dump(process_).dropped, 0);
  Pass(kHour);
  EXPECT_EQ(Dump(process_).dropped, 0);
}

TEST_F(FailingDisk, TheQueueIsBoundedAndTheNoisiestPaysWithItsOldest) {
  const model::Process quiet = Start();
  room_ = 0;
  Queue(quiet);
  for (int count = 0; count < 40; ++count) {
    Queue(process_, 1 << 20);
    ASSERT_LE(Stored(process_).queued_bytes, daemon::kMaxQueuedBytes);
  }
  EXPECT_TRUE(repository_->IsBehind(process_.stream));
  EXPECT_EQ(NumbersIn(Dump(process_)), Sequence(9, 40));
  Recover();
  EXPECT_EQ(Dump(process_).dropped, 9);
  EXPECT_EQ(Dump(quiet).dropped, 0);
}

TEST_F(FailingDisk, StoppedWhileFullItLeavesEachLossWithItsCountCauseAndWindow) {
  const model::Process ending = Start();
  Write(process_, 2);
  Write(ending, 2);
  is_full_ = true;
  const model::Process beginning = Start(), brief = Start("brief");
  const std::vector<std::pair<model::Process, model::TimeRange>> windows{
      {process_, WriteOverAMinute(process_, 5)},
      {ending, WriteOverAMinute(ending, 5)},
      {beginning, WriteOverAMinute(beginning, 5)},
      {brief, WriteOverAMinute(brief, 5)}};
  End(ending);
  End(brief);
  const model::Nanos end = clock_.Now();
  clock_.Advance(kHour);

  const auto expect_losses = [&] {
    for (const auto& [process, window] : windows) ExpectOneLoss(process, 5, window);
    // The next daemon marks a gap only for a stream that has not ended.
    EXPECT_EQ(repository_->ListUnended().size(), 2);
    EXPECT_EQ(Stored(brief).ended, end);
    EXPECT_EQ(Stored(brief).identity.process, brief);
    EXPECT_EQ(Stored(process_).LastKnownTime(), windows[0].second.to);
  };
  for (int restart = 0; restart < 2; ++restart) {
    Open();
    repository_->Maintain();
    expect_losses();
  }
  Recover();
  expect_losses();
  Open();
  expect_losses();
  EXPECT_FALSE(Stored(brief).is_behind());
}

TEST_F(FailingDisk, LossesThatItNeverTookKeepTheirOwnCountCauseAndWindow) {
  using Loss = std::tuple<std::string, int64_t, model::Nanos, model::Nanos>;
  const auto losses_of = [&](const model::Process& process) {
    const Recording dump = Read(Stored(process));
    control::Stream listed;
    Stored(process).Describe(listed, false);
    EXPECT_EQ(listed.events(), dump.events.size());
    EXPECT_EQ(listed.dropped(), dump.dropped);
    std::vector<Loss> losses;
    for (const Event& loss : dump.OfType("jdk.DataLoss")) {
      losses.emplace_back(loss.fields.at("cause"), loss.Number("count"), loss.start,
                          loss.start + loss.duration);
    }
    return losses;
  };
  is_full_ = true;
  const model::Nanos began = clock_.Now();
  clock_.Advance(kHour);
  TestChunk mixed(*repository_, process_);
  AddEvent(mixed, process_);
  const model::Nanos first = clock_.Now();
  AddEvent(mixed, process_);
  const model::Nanos last = clock_.Now();
  mixed.AddLoss({{began, began + 1}, "buffer full", 40});
  mixed.Queue();
  TestChunk gap(*repository_, process_);
  gap.AddLoss({{began + 2, began + 3}, "the daemon ended"});
  gap.Queue();
  End(process_);
  std::vector<Loss> expected{{"buffer full", 40, began, began + 1},
                             {"the daemon ended", 0, began + 2, began + 3}};
  EXPECT_THAT(losses_of(process_), ::testing::UnorderedElementsAreArray(expected));
  repository_->Maintain();
  SaveCrashImage();

  expected.emplace_back(daemon::kDiskTookNoMoreUntilEnd, 2, first, last);
  for (const std::function<void()>& step : std::vector<std::function<void()>>{
           [&] { Open(); }, [&] { Open(); }, [&] { Recover(); }, [&] { OpenCrashImage(); }}) {
    step();
    EXPECT_THAT(losses_of(process_), ::testing::UnorderedElementsAreArray(expected));
  }
}

TEST_F(FailingDisk, ARecordOfALossThatIsDeletedIsNotOneMoreLostEvent) {
  for (const bool is_running : {true, false}) {
    const model::Process process = Start();
    Write(process);
    TestChunk chunk(*repository_, process);
    AddEvent(chunk, process);
    chunk.AddLoss({{clock_.Now(), clock_.Now()}, "buffer full", 40});
    chunk.Seal();
    Open();
    ASSERT_EQ(unlink(Stored(process).ChunkPath(chunk.start()).c_str()), 0);
    is_running ? repository_->Audit(process.stream) : Open();
    EXPECT_EQ(Read(Stored(process)).dropped, 41);
  }
}

TEST_F(FailingDisk, KilledWhileFullItLeavesTheLossesOfProcessesThatHadEnded) {
  is_full_ = true;
  const model::Process brief = Start("brief");
  const model::TimeRange window = WriteOverAMinute(process_, 3);
  const model::TimeRange brief_window = WriteOverAMinute(brief, 4);
  End(process_);
  End(brief);
  repository_->Maintain();
  SaveCrashImage();
  OpenCrashImage();
  ExpectOneLoss(process_, 3, window);
  ExpectOneLoss(brief, 4, brief_window);
}

TEST_F(FailingDisk, WhatItTakesAfterAllIsNoLossAndCompletesTheSnapshot) {
  is_full_ = true;
  const model::Process brief = Start("brief");
  Write(brief, 3);
  repository_->Maintain();
  const uint64_t number = repository_->BeginSnapshot(brief.stream, "crash", clock_.Now(), {});
  End(brief);
  repository_->Maintain();
  Recover();
  SaveCrashImage();
  OpenCrashImage();
  EXPECT_EQ(Dump(brief).dropped, 0);
  EXPECT_EQ(NumbersIn(Read(repository_->ListSnapshots(number).at(0))), Sequence(0, 3));
}

TEST_F(FailingDisk, BeyondFourThousandEndedProcessesTheOldestAreOnlyCounted) {
  MoveToMemory();
  Open();
  process_ = Start();
  const model::Process second = Start();
  limits_.min_free = uint64_t{1} << 60;
  repository_->SetLimits(limits_);
  Write(process_, 3);
  const uint64_t number = repository_->BeginSnapshot(process_.stream, "crash", clock_.Now(), {});
  End(process_);
  Write(second, 3);
  End(second);
  is_full_ = true;
  for (int count = 0; count < 4095; ++count) {
    const model::Process process = Start();
    Queue(process);
    End(process);
  }
  repository_->Maintain();
  EXPECT_EQ(Dump(process_).dropped, 3);
  EXPECT_FALSE(repository_->IsBehind(process_.stream));
  EXPECT_EQ(repository_->ListSnapshots(number).at(0).stream().open_calls(),
            Stored(process_).UnwrittenChunks());
  EXPECT_EQ(Dump(second).dropped, 0);
  Open(limits_);
  EXPECT_EQ(repository_->List().size(), 4097);
  EXPECT_EQ(Dump(process_).dropped, 3);
}

}  // namespace
}  // namespace tailfin::testing
