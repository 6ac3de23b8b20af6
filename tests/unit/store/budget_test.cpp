// The budget holds as `du` counts, and lowering it holds nobody up.
#include <atomic>
#include <filesystem>
#include <thread>

#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

using Budget = StoreTest;

TEST_F(Budget, HoldsForShortProcessesWithTheirFoldersAndWholeBlocks) {
  Open({.budget = 1 << 20});
  model::Process last;
  for (int run = 0; run < 600; ++run) {
    last = RunBriefly("true");
    ASSERT_LE(run % 20 == 0 ? DiskUsage() : 0, limits_.budget) << run;
  }
  EXPECT_GT(repository_->List().size(), 70);
  EXPECT_EQ(repository_->List().back().identity.process, last);
}

TEST_F(Budget, HoldsForMoreIdleProcessesThanItHasFoldersFor) {
  Open({.budget = 512 << 10});
  std::vector<model::Process> idle(100);
  for (model::Process& process : idle) process = Start();
  ASSERT_LE(DiskUsage(), limits_.budget);
  for (int round = 0; round < 3; ++round) {
    for (const model::Process& process : idle) Write(process);
    ASSERT_LE(DiskUsage(), limits_.budget);
    Pass(kMinute);
    ASSERT_LE(DiskUsage(), limits_.budget);
  }
  // Those that have no folder just now are known to the next daemon all the same.
  Open(limits_);
  ASSERT_EQ(repository_->ListUnended().size(), idle.size());
  for (const model::Process& process : idle) {
    EXPECT_EQ(Numbers(process).size() + Stored(process).evicted_events, 3);
  }
  EXPECT_LE(DiskUsage(), limits_.budget);
}

TEST_F(Budget, CountsJournalsNotesAndSnapshotsAsTheNextDaemonDoes) {
  Open();
  const model::Process process = Start();
  const std::string journal(10'000, 'j');
  repository_->ReserveJournal(process.stream, journal.size());
  ReplaceFile(Stored(process).JournalPath(), journal);
  repository_->SetJournalSize(process.stream, journal.size());
  repository_->WriteNote(process.stream, "note", "a feature's own");
  Write(process, 3, 5000);
  repository_->BeginSnapshot(process.stream, "asked", clock_.Now(), {});
  // Two folders, a record and a snapshot's list, a note, the journal, and three chunks.
  constexpr uint64_t kBlocks = 2 + 2 + 1 + 3 + 3 * 2;
  EXPECT_EQ(repository_->bytes(), kBlocks * 4096);
  Open();
  EXPECT_EQ(repository_->bytes(), kBlocks * 4096);
  End(process);
  EXPECT_EQ(repository_->bytes(), (kBlocks - 3) * 4096);
  Pass(25 * kHour);
  EXPECT_EQ(repository_->bytes(), (2 + 3 * 2) * 4096);
  EXPECT_TRUE(repository_->RemoveSnapshot(1, 0));
  EXPECT_EQ(repository_->bytes(), 0);
}

TEST_F(Budget, LoweredLeavesTheEvictingToMaintenanceAndTheFolderShrinks) {
  Open();
  const model::Process process = Start();
  Write(process, 3000);
  limits_.budget = 256 << 10;
  repository_->SetLimits(limits_);
  // Within the old budget, neither a write nor a new process evicts.
  Write(process);
  Start();
  EXPECT_EQ(Stored(process).chunks.size(), 3001);

  repository_->Maintain();
  EXPECT_LE(DiskUsage(), limits_.budget);
  // The folder alone had grown to half of this budget.
  const daemon::StoredStream stream = Stored(process);
  EXPECT_GT(stream.chunks.size(), 40);
  EXPECT_EQ(Numbers(process), Sequence(static_cast<int64_t>(stream.evicted_events), 3001));
  Write(process, 50);
  EXPECT_LE(DiskUsage(), limits_.budget);
}

TEST_F(Budget, LoweredWhenFullAWriteFreesWhatItTakesAndNoMore) {
  Open({.budget = 512 << 10});
  const model::Process process = Start();
  Write(process, 200);
  const size_t chunks = Stored(process).chunks.size();
  repository_->SetLimits({.budget = 256 << 10});
  Write(process, 10);
  EXPECT_EQ(Stored(process).chunks.size(), chunks);
}

// The thread that meets the slow disk holds that stream's folder lock, and no other.
TEST_F(Budget, AStreamWhoseWriteHangsHoldsUpNoOtherAndNoListing) {
  struct HangingDisk final : Disk {
    ssize_t Write(int fd, const void* bytes, size_t size) override {
      if (PathOf(fd).starts_with(folder)) {
        is_hanging = true;
        WaitUntil("the disk goes on", [&] { return goes_on.load(); });
      }
      return Disk::Write(fd, bytes, size);
    }
    std::string folder;
    std::atomic<bool> is_hanging = false, goes_on = false;
  } disk;
  Open();
  const model::Process slow = Start();
  disk.folder = Stored(slow).folder;
  UseDisk(&disk);
  std::thread writer([&] {
    TestChunk chunk(*repository_, slow);
    chunk.Add(clock_.Now(), 0);
    chunk.Queue();
  });
  WaitUntil("the write hangs", [&] { return disk.is_hanging.load(); });
  const model::Process other = Start();
  Write(other, 2);
  repository_->SetSettings(other.stream, "--cpu off", false);
  repository_->SetLimits(limits_);
  EXPECT_EQ(repository_->BeginSnapshot(other.stream, "asked", clock_.Now(), {}), 1);
  End(other);
  EXPECT_EQ(repository_->List().size(), 2);
  EXPECT_TRUE(repository_->FindToRead(slow.stream)->is_behind());
  disk.goes_on = true;
  writer.join();
  UseDisk(this);
  EXPECT_EQ(Numbers(slow), Sequence(0, 1));
}

TEST_F(Budget, HoldsWhileThreadsWriteEndSnapshotAndMaintainAtOnce) {
  Open({.budget = 1 << 20, .rotate = model::kMillisecond});
  std::vector<model::Process> processes(3);
  for (model::Process& process : processes) process = Start();
  constexpr int kChunks = 400;
  std::atomic<size_t> done = 0;
  const auto write = [&](const model::Process& process) {
    for (int number = 0; number < kChunks; ++number) {
      TestChunk chunk(*repository_, process);
      chunk.Add(clock_.Now(), number);
      chunk.Seal();
      if (number % 50 != 0) continue;
      const model::Nanos now = clock_.Now();
      const uint64_t snapshot = repository_->BeginSnapshot(process.stream, "", now, {now, now});
      repository_->UpdateSnapshot(snapshot, *repository_->FindToRead(process.stream), "", true);
    }
    ++done;
  };
  std::vector<std::thread> writers;
  writers.reserve(processes.size());
  for (const model::Process& process : processes) writers.emplace_back(write, process);
  while (done != writers.size()) {
    RunBriefly("true");
    Pass(3 * model::kSecond);
  }
  for (std::thread& writer : writers) writer.join();
  repository_->Maintain();
  EXPECT_LE(DiskUsage(), limits_.budget);
  const auto expect_accounts = [&] {
    for (const model::Process& process : processes) {
      const auto evicted = static_cast<int64_t>(Stored(process).evicted_events);
      EXPECT_EQ(Numbers(process), Sequence(evicted, kChunks));
    }
  };
  expect_accounts();
  const uint64_t counted = repository_->bytes();
  Open(limits_);
  expect_accounts();
  EXPECT_EQ(repository_->bytes(), counted);
}

}  // namespace
}  // namespace tailfin::testing
