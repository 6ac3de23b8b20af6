// Small chunks are merged as they age. Each stays the chunk that it was, whatever happens
// meanwhile.
#include <filesystem>

#include "format/tfin/chunk_spans.hpp"
#include "proto/control.pb.h"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

class Merging : public StoreTest {
 protected:
  static constexpr model::Nanos kRotation = 30 * model::kSecond;

  ssize_t Write(int fd, const void* bytes, size_t size) override {
    written_ += PathOf(fd).ends_with(".tfin") ? size : 0;
    return Disk::Write(fd, bytes, size);
  }
  using StoreTest::Write;

  // Only a merge syncs a file that has several chunks.
  int Sync(int fd) override {
    const File file = File::Open(PathOf(fd));
    if (!in_merge_ || tfin::ListChunks(file, 0, file.Size()).size() < 2) return 0;
    return std::exchange(in_merge_, nullptr)();
  }

  // They are not merged until the test lets enough time pass.
  model::Process StartWithChunks(int count) {
    model::Process process = Start();
    Write(process, count);
    return process;
  }

  // The bytes of all files, in order.
  std::string BytesOf(const model::Process& process) const {
    const daemon::StoredStream stream = Stored(process);
    std::string bytes;
    for (const auto& [start, chunk] : stream.chunks)
      bytes += *ReadWholeFile(stream.ChunkPath(start));
    return bytes;
  }

  uint64_t written_ = 0;
  std::function<int()> in_merge_;  // Called once, between the copying and the commit.
};

TEST_F(Merging, ADayIsTensOfFilesEachByteIsCopiedOnceAndKeepStaysExact) {
  Open();
  const model::Process process = Start();
  constexpr int kDay = 2880, kChunks = kDay + 200;
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    Write(process);
    Pass(kRotation);
  }
  const daemon::StoredStream stream = Stored(process);
  RecordProperty("files", static_cast<int>(stream.chunks.size()));
  EXPECT_LT(stream.chunks.size(), 80);
  EXPECT_LE(written_, 2 * repository_->AccountOf(geteuid()).written_bytes);
  const auto evicted = static_cast<int64_t>(stream.evicted_events);
  EXPECT_EQ(Numbers(process), Sequence(evicted, kChunks));
  // Nothing goes early, and nothing stays over half an hour late.
  EXPECT_LE(evicted, 200 + 1);
  EXPECT_GE(evicted, 200 - 61);
}

TEST_F(Merging, KeepsEveryByteSoEachChunkKeepsItsIdentity) {
  Open();
  std::vector<model::Nanos> announced;
  auto subscription = repository_->Subscribe(
      [&](const daemon::FinalChunk& chunk) { announced.push_back(chunk.start); });
  const model::Process process = StartWithChunks(20);
  const std::string before = BytesOf(process);
  End(process);
  Pass(kHour);
  subscription.reset();
  const daemon::StoredStream stream = Stored(process);
  ASSERT_EQ(stream.chunks.size(), 1);
  EXPECT_EQ(BytesOf(process), before);
  EXPECT_EQ(repository_->bytes(), (2 + (before.size() + 4095) / 4096) * 4096);

  const File file = File::Open(stream.ChunkPath(stream.chunks.begin()->first));
  std::vector<model::Nanos> starts;
  for (const tfin::ChunkSpan& span : tfin::ListChunks(file, 0, file.Size())) {
    starts.push_back(tfin::Summarize(file, span).start);
    EXPECT_EQ(span.id, tfin::ChunkId(process, starts.back()));
  }
  EXPECT_EQ(starts, announced);
}

TEST_F(Merging, AReaderFindsWhatWasListedAndNoMore) {
  Open();
  const model::Process process = StartWithChunks(10);
  TestChunk open(*repository_, process);
  AddEvent(open, process);
  open.Write();
  const daemon::StoredStream listed = *repository_->FindToRead(process.stream);
  AddEvent(open, process);
  open.Seal();
  Write(process, 5);
  Pass(kHour);
  ASSERT_EQ(Stored(process).chunks.size(), 1);
  EXPECT_EQ(NumbersIn(Read(listed)), Sequence(0, 11));
  EXPECT_EQ(Numbers(process), Sequence(0, 17));
}

TEST_F(Merging, AKillAtAnyPointLosesAndDoublesNothing) {
  const daemon::Limits limits{.keep = 100 * 24 * kHour};
  Open(limits);
  const model::Process process = StartWithChunks(4);
  const daemon::StoredStream before = Stored(process);
  in_merge_ = [&] {
    SaveCrashImage("copied");
    return 0;
  };
  Pass(kHour);
  ASSERT_EQ(Stored(process).chunks.size(), 1);

  std::vector<std::string> paths;
  paths.reserve(before.chunks.size());
  for (const auto& [start, chunk] : before.chunks) paths.push_back(before.ChunkPath(start));
  const auto expect_whole = [&](const std::function<void()>& turn_back_or_go_on) {
    repository_.reset();
    std::filesystem::remove_all(state_);
    std::filesystem::copy(sandbox_.Path("copied"), state_,
                          std::filesystem::copy_options::recursive);
    turn_back_or_go_on();
    Open(limits);
    EXPECT_EQ(Numbers(process), Sequence(0, 4));
    EXPECT_FALSE(Stored(process).is_behind());
    EXPECT_EQ(Stored(process).chunk_bytes, before.chunk_bytes);
    // The next merge goes on from there.
    emitted_[process.stream] = 4;
    Write(process, 3);
    Pass(10 * kMinute);
    EXPECT_EQ(Stored(process).chunks.size(), 1);
    EXPECT_EQ(Numbers(process), Sequence(0, 7));
  };
  // While the copies are written; after a power loss the rest may be zeros.
  for (uint64_t size = before.chunks.begin()->second.size; size < before.chunk_bytes; size += 23) {
    SCOPED_TRACE(size);
    expect_whole([&] {
      std::filesystem::resize_file(paths[0], size);
      if (size % 2 == 0) std::filesystem::resize_file(paths[0], before.chunk_bytes);
    });
  }
  // While the originals are removed, which a power loss may leave in any order.
  for (unsigned removed = 0; removed < 8; ++removed) {
    SCOPED_TRACE(removed);
    expect_whole([&] {
      for (unsigned part = 0; part < 3; ++part) {
        if ((removed >> part & 1) != 0) std::filesystem::remove(paths[part + 1]);
      }
    });
  }
}

TEST_F(Merging, ASnapshotThatBeginsInTheMiddleOfOneStaysWhole) {
  Open();
  const model::Process process = StartWithChunks(6);
  const std::string before = BytesOf(process);
  in_merge_ = [&] {
    repository_->BeginSnapshot(process.stream, "asked", clock_.Now(), {});
    SaveCrashImage();
    return 0;
  };
  Pass(kHour);
  for (const bool was_killed : {false, true}) {
    if (was_killed) OpenCrashImage();
    Pass(kHour);
    EXPECT_EQ(Stored(process).chunks.size(), 6);
    EXPECT_EQ(BytesOf(process), before);
    EXPECT_EQ(NumbersIn(Read(repository_->ListSnapshots().at(0))), Sequence(0, 6));
  }
}

TEST_F(Merging, AFailedSyncOrAnEvictionInTheMiddleOfOneUndoesIt) {
  Open();
  const model::Process process = StartWithChunks(6);
  const std::string before = BytesOf(process);
  in_merge_ = [] {
    errno = EIO;
    return -1;
  };
  Pass(kHour);
  EXPECT_EQ(Stored(process).chunks.size(), 6);
  EXPECT_EQ(BytesOf(process), before);

  Write(process);
  in_merge_ = [&] {
    // That leaves no room beside the repository's own folder, its reserve and its margin.
    repository_->SetLimits({.budget = repository_->bytes() + 6 * 4096});
    Start();
    repository_->SetLimits({});
    return 0;
  };
  Pass(kHour);
  EXPECT_EQ(Stored(process).evicted_events, 2);
  EXPECT_EQ(Numbers(process), Sequence(2, 7));
}

TEST_F(Merging, LeavesLargeChunksAndStaysSmallBesideTheBudget) {
  Open({.budget = 2 << 20});
  const model::Process process = StartWithChunks(200);
  Write(process, 3, 100'000);
  Pass(kHour);
  const daemon::StoredStream stream = Stored(process);
  EXPECT_LT(stream.chunks.size(), 10);
  for (const auto& [start, chunk] : stream.chunks) {
    EXPECT_LE(chunk.merged_chunks != 0 ? chunk.size : 0, limits_.budget / 64);
  }
  EXPECT_EQ(Numbers(process), Sequence(0, 203));
}

TEST_F(Merging, AMergedFileThatIsDeletedIsCountedWithAllItsChunks) {
  Open();
  const model::Process process = StartWithChunks(8);
  End(process);
  Pass(kHour);
  const daemon::StoredStream stream = Stored(process);
  std::filesystem::remove(stream.ChunkPath(stream.chunks.begin()->first));
  repository_->Audit(process.stream);
  EXPECT_EQ(Read(Stored(process)).dropped, 8);
}

}  // namespace
}  // namespace tailfin::testing
