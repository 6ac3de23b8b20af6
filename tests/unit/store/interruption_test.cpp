// Work that a kill, a stop, a full disk or a user's hand interrupts.
#include <filesystem>

#include "proto/control.pb.h"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;

class Interruption : public StoreTest {
 protected:
  Interruption() {
    Open();
    process_ = Start();
  }
  ~Interruption() override { repository_.reset(); }

  ssize_t Write(int fd, const void* bytes, size_t size) override {
    const std::string path = PathOf(fd);
    if (!refused_part_.empty() && path.find(refused_part_) != std::string::npos) {
      errno = ENOSPC;
      return -1;
    }
    if (!kills_in_ || !kills_in_(path)) return Disk::Write(fd, bytes, size);
    // A kill may come before, within or after a write. A short record is never torn.
    KeepImage();
    const size_t half = path.ends_with("/stream") ? size : size / 2;
    EXPECT_EQ(Disk::Write(fd, bytes, half), half);
    KeepImage();
    EXPECT_EQ(Disk::Write(fd, static_cast<const char*>(bytes) + half, size - half), size - half);
    KeepImage();
    return static_cast<ssize_t>(size);
  }
  using StoreTest::Write;

  int Sync(int fd) override {
    synced_.push_back(PathOf(fd));
    return 0;
  }

  void KeepImage() { SaveCrashImage("image" + std::to_string(images_++)); }

  // Checks what the next daemon finds after a kill around each write that `work` makes to a file
  // whose path has `part` in it.
  void KillThroughout(const std::string& part, const std::function<void()>& work,
                      const std::function<void()>& check) {
    kills_in_ = [&](const std::string& path) { return path.find(part) != std::string::npos; };
    work();
    kills_in_ = nullptr;
    ASSERT_GT(images_, 0);
    for (int image = 0; image < images_; ++image) {
      SCOPED_TRACE(image);
      OpenCrashImage("image" + std::to_string(image));
      check();
    }
  }

  void SetFull(bool is_full) {
    limits_.min_free = is_full ? uint64_t{1} << 60 : 0;
    repository_->SetLimits(limits_);
  }

  model::Nanos WriteOpenChunk() {
    TestChunk chunk(*repository_, process_);
    AddEvent(chunk, process_);
    chunk.Write();
    return chunk.start();
  }

  model::Process process_;
  std::string refused_part_;
  std::function<bool(const std::string&)> kills_in_;
  int images_ = 0;
  std::vector<std::string> synced_;
};

TEST_F(Interruption, MergingGoesPastAnEndedStreamsFileWhoseNameIsNotItsChunksStart) {
  Write(process_, 6);
  End(process_);
  const daemon::StoredStream before = Stored(process_);
  const model::Nanos second = std::next(before.chunks.begin())->first;
  repository_.reset();
  fs::rename(before.ChunkPath(second), before.ChunkPath(second + 1));
  Open();
  Pass(kHour);
  EXPECT_EQ(Stored(process_).chunks.size(), 3);
  EXPECT_EQ(Numbers(process_), Sequence(0, 6));
}

TEST_F(Interruption, ASnapshotThatAStopLeftPendingGetsItsLastChunksAndItsLoss) {
  Write(process_);
  const uint64_t number = repository_->BeginSnapshot(process_.stream, "asked", clock_.Now(), {});
  Write(process_, 2);
  SetFull(true);
  Write(process_, 4);
  End(process_);
  Open(limits_);
  control::Snapshot snapshot = repository_->ListSnapshots(number).at(0);
  EXPECT_FALSE(snapshot.is_complete());
  EXPECT_EQ(NumbersIn(Read(snapshot)), Sequence(0, 3));
  EXPECT_EQ(snapshot.stream().open_calls(), Stored(process_).UnwrittenChunks());
  KillThroughout(
      "/snapshot.new",
      [&] {
        SetFull(false);
        repository_->Maintain();
      },
      [&] {
        repository_->Maintain();
        snapshot = repository_->ListSnapshots(number).at(0);
        EXPECT_TRUE(snapshot.is_complete());
        EXPECT_EQ(snapshot.stream().problem(), "");
        EXPECT_EQ(snapshot.stream().open_calls(), "");
        EXPECT_EQ(NumbersIn(Read(snapshot)), Sequence(0, 3));
        EXPECT_EQ(Read(snapshot).dropped, 4);
      });
}

TEST_F(Interruption, AKillInAnEvictionCountsEachEventOnce) {
  Write(process_, 3);
  KillThroughout(
      "/stream", [&] { Pass(25 * kHour); },
      [&] {
        const daemon::StoredStream stream = Stored(process_);
        EXPECT_FALSE(stream.is_behind());
        EXPECT_EQ(Numbers(process_), Sequence(static_cast<int64_t>(stream.evicted_events), 3));
      });
}

TEST_F(Interruption, AnEvictionIsInTheRecordBeforeAShrinkingFolderLosesTheFile) {
  constexpr int kChunks = 1300;
  Write(process_, kChunks);
  std::string oldest;
  int checks = 0;
  kills_in_ = [&](const std::string& path) {
    if (!path.ends_with("/stream")) return false;
    const daemon::StoredStream stream = Stored(process_);
    const std::string evicted =
        std::exchange(oldest, stream.ChunkPath(stream.chunks.begin()->first));
    if (!evicted.empty() && evicted != oldest) checks += fs::exists(evicted) ? 1 : 0;
    return false;
  };
  limits_.budget = 256 << 10;
  repository_->SetLimits(limits_);
  repository_->Maintain();
  kills_in_ = nullptr;
  EXPECT_EQ(checks + 1, Stored(process_).evicted_events);
}

TEST_F(Interruption, AKillWhileTheBacklogIsWrittenCountsEachEventOnce) {
  SetFull(true);
  Write(process_, 2);
  Open(limits_);  // These two are now a loss.
  Write(process_, 3);
  End(process_);
  KillThroughout(
      "/repository/",
      [&] {
        SetFull(false);
        repository_->Maintain();
      },
      [&] {
        const Recording recording = Read(Stored(process_));
        EXPECT_EQ(NumbersIn(recording).size() + recording.dropped, 5);
        for (const Event& loss : recording.OfType("jdk.DataLoss")) {
          EXPECT_EQ(loss.fields.at("cause"), daemon::kDiskTookNoMoreUntilEnd);
        }
      });
}

TEST_F(Interruption, SnapshotsPayForTheChunksOfAFolderThatIsDeleted) {
  Write(process_, 3, 5000);
  repository_->BeginSnapshot(process_.stream, "crash", clock_.Now(), {});
  End(process_);
  repository_->Maintain();
  fs::remove_all(Stored(process_).folder);
  repository_->Maintain();
  EXPECT_EQ(repository_->bytes(), (2 + 3 * 2) * 4096);
}

TEST_F(Interruption, AChunkThatIsRefusedOrAbandonedBecomesFinalAndIsSynced) {
  std::vector<model::Nanos> announced;
  const auto subscription = repository_->Subscribe(
      [&](const daemon::FinalChunk& chunk) { announced.push_back(chunk.start); });
  TestChunk refused(*repository_, process_);
  AddEvent(refused, process_);
  refused.Write();
  SetFull(true);
  refused.Seal();
  SetFull(false);
  EXPECT_EQ(announced, std::vector{refused.start()});

  const model::Nanos old = WriteOpenChunk();
  const model::Nanos beside = WriteOpenChunk();
  EXPECT_EQ(announced.size(), 1);
  clock_.Advance(kHour);
  const model::Nanos last = WriteOpenChunk();
  EXPECT_EQ(announced.size(), 3);
  End(process_);
  EXPECT_EQ(announced, std::vector({refused.start(), old, beside, last}));
  repository_->Maintain();
  for (const model::Nanos start : announced) {
    EXPECT_THAT(synced_, ::testing::Contains(Stored(process_).ChunkPath(start)));
  }
  EXPECT_EQ(Numbers(process_), Sequence(0, 4));
}

TEST_F(Interruption, AKillThatTearsTheReserveLeavesItsEarlierRecords) {
  refused_part_ = "/repository/";
  const model::Process first = Start();
  repository_->Maintain();
  KillThroughout(
      "/reserve",
      [&] {
        for (int count = 0; count < 3; ++count) {
          Start();
          repository_->Maintain();
        }
        repository_->SetLimits({.budget = 1 << 20});
        repository_->Maintain();
      },
      [&] { EXPECT_TRUE(repository_->Find(first.stream)); });
}

TEST_F(Interruption, ChunksThatAStopOrRecoverySealsAreSynced) {
  Write(process_);
  const daemon::StoredStream stream = Stored(process_);
  const model::Nanos open = WriteOpenChunk();
  Open();
  EXPECT_EQ(synced_, std::vector{stream.ChunkPath(stream.chunks.begin()->first)});
  repository_->Maintain();
  EXPECT_THAT(synced_, ::testing::ElementsAre(::testing::_, stream.ChunkPath(open)));
}

}  // namespace
}  // namespace tailfin::testing
