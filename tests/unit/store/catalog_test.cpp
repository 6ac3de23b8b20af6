// Streams that have left memory, the index that finds them, and the files of the first release.
#include <malloc.h>

#include <filesystem>

#include "daemon/store/files.hpp"
#include "daemon/store/stream_index.hpp"
#include "daemon/store/stream_record.hpp"
#include "proto/control.pb.h"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

using daemon::store::StreamIndex;

class Catalog : public StoreTest {
 protected:
  static int64_t HeapInUse() {
    const struct mallinfo2 heap = mallinfo2();
    return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  }
};

TEST_F(Catalog, AnEndedStreamTakesAboutAHundredBytesAlsoWhileListedOrLoaded) {
  MoveToMemory();
  for (const bool durable : {true, false}) {
    repository_.reset();
    std::filesystem::remove_all(state_);
    Open({}, durable);
    const auto run = [&](int count) {
      while (count-- > 0) RunBriefly("true");
      emitted_.clear();
      repository_->Maintain();
    };
    constexpr int64_t kMore = 900, kEach = 128;
    run(1100);
    const int64_t before = HeapInUse();
    run(kMore);
    EXPECT_LT(HeapInUse() - before, kMore * kEach);
    if (durable) Open();
    int64_t most = 0, events = 0;
    repository_->ForEach(0, 0, [&](const daemon::StoredStream& stream) {
      most = std::max(most, HeapInUse());
      events += static_cast<int64_t>(stream.chunks.begin()->second.events);
    });
    EXPECT_EQ(events, 2000);
    EXPECT_LT(most - before, kMore * kEach + 2000 * sizeof(uint64_t));
  }
}

TEST_F(Catalog, AnEndedStreamComesBackAsItWasAndCanBeReopened) {
  Open();
  const model::Process process = Start("app", 60'001);
  repository_->SetSettings(process.stream, std::string(6000, 's'), true);
  Write(process, 3);
  control::Stream living, ended;
  Stored(process).Describe(living, true);
  End(process);
  Stored(process).Describe(ended, true);
  living.set_ended(clock_.Now());
  EXPECT_EQ(ended.SerializeAsString(), living.SerializeAsString());
  EXPECT_EQ(repository_->OwnerOfChunk(ended.chunks(0).path()), 60'001);
  EXPECT_THAT(repository_->ListUnended(), ::testing::IsEmpty());

  repository_->ReopenStream(process.stream);
  Write(process);
  EXPECT_EQ(repository_->ListUnended().size(), 1);
  EXPECT_EQ(Numbers(process), Sequence(0, 4));
}

TEST_F(Catalog, AnEndedStreamWhoseRecordIsDamagedOrWhoseFolderIsDeleted) {
  Open();
  const model::Process damaged = Start("app", 60'001), deleted = RunBriefly("app");
  Write(damaged, 2);
  End(damaged);
  ReplaceFile(Stored(damaged).IdentityPath(), "rubbish");
  std::filesystem::remove_all(Stored(deleted).folder);
  const std::vector<daemon::StoredStream> list = repository_->List();
  ASSERT_EQ(list.size(), 1);
  EXPECT_EQ(list[0].identity.process, damaged);
  EXPECT_EQ(list[0].identity.owner, 60'001);
  EXPECT_NE(list[0].ended, 0);
  EXPECT_EQ(Numbers(damaged), Sequence(0, 2));
  EXPECT_EQ(repository_->bytes(), 4 * 4096);
}

TEST_F(Catalog, ARecordHasTheSizeThatIsAskedForAndNeedsItsChecksum) {
  const daemon::StoredStream stream{{{7, "app", "host", 7}, "boot"}, ""};
  const std::string least = daemon::store::EncodeRecord(stream, {});
  for (size_t size = least.size() + 2; size < least.size() + 10; ++size) {
    const std::string bytes = daemon::store::EncodeRecord(stream, {}, size);
    EXPECT_EQ(bytes.size(), size);
    EXPECT_EQ(daemon::store::DecodeRecord(bytes)->stream.identity.process, stream.identity.process);
  }
  EXPECT_FALSE(daemon::store::DecodeRecord(least.substr(0, least.size() - 10)));
}

// Each folder in tests/golden/repositories was written by a daemon, in which the test program
// `emitter` made 100 ticks, got a snapshot, and was killed.
TEST_F(Catalog, TheRepositoryOfEachVersionOpensWhole) {
  size_t versions = 0;
  for (const auto& golden :
       std::filesystem::directory_iterator(SourcePath("tests/golden/repositories"))) {
    SCOPED_TRACE(golden.path());
    ++versions;
    repository_.reset();
    std::filesystem::remove_all(state_);
    std::filesystem::copy(golden, state_, std::filesystem::copy_options::recursive);
    for (int opening = 0; opening < 2; ++opening) {
      Open({.keep = 100 * 365 * 24 * kHour});
      const std::vector<daemon::StoredStream> list = repository_->List();
      ASSERT_EQ(list.size(), 1);
      EXPECT_EQ(list[0].identity.process.name, "emitter");
      EXPECT_THAT(list[0].settings, ::testing::HasSubstr("--cpu"));
      EXPECT_NE(list[0].ended, 0);
      EXPECT_FALSE(list[0].is_behind());
      EXPECT_EQ(Read(list[0]).OfType("app.Tick").size(), 100);
      EXPECT_EQ(Read(repository_->ListSnapshots().at(0)).OfType("app.Tick").size(), 100);
    }
  }
  EXPECT_EQ(versions, 2);
}

TEST(StreamIndexTest, AgreesWithAPlainMapThroughRandomChanges) {
  std::mt19937_64 random(14);  // NOLINT(cert-msc51-cpp): seeded on purpose.
  StreamIndex index;
  std::map<uint64_t, daemon::store::Standing> plain;
  for (int64_t step = 1; step < 20'000; ++step) {
    const uint64_t id = 1 + random() % 600;
    const uint64_t room_before = plain.contains(id) ? plain[id].room : 0;
    if (random() % 3 == 0) {
      ASSERT_EQ(index.Erase(id), room_before);
      plain.erase(id);
      continue;
    }
    const daemon::store::Standing fresh{id, static_cast<uint32_t>(1 + id % 50), 0, step, "app"};
    daemon::store::Standing& standing = plain.try_emplace(id, fresh).first->second;
    standing.has_ended = random() % 4 != 0;
    standing.evictable_room = standing.room = random() % 8 * 4096;
    standing.oldest = step * model::kSecond;
    ASSERT_EQ(index.Put(standing), room_before);
    if (step % 50 != 0) continue;

    std::map<model::Nanos, uint64_t> of_pid;
    uint64_t room = 0, ended_room = 0;
    for (const auto& [known_id, known] : plain) {
      if (known.pid == standing.pid) of_pid[known.began] = known_id;
      room += known.room;
      ended_room += known.has_ended ? known.room : 0;
    }
    std::vector<uint64_t> ids;
    ids.reserve(of_pid.size());
    for (const auto& [began, known_id] : of_pid) ids.push_back(known_id);
    ASSERT_EQ(index.Select(standing.pid, 0), ids);
    ASSERT_EQ(index.RoomByOwner().at(0), room);
    const StreamIndex::Victim victim = index.ChooseVictim(0).value();
    ASSERT_EQ(victim.weight, ended_room);
    ASSERT_TRUE(plain.at(victim.id).has_ended && plain.at(victim.id).room != 0);
  }
  while (const auto id = index.TakeExpired(INT64_MAX)) ASSERT_EQ(plain.erase(*id), 1);
  EXPECT_THAT(plain, ::testing::IsEmpty());
}

TEST(StreamIndexTest, AGuestsOldestEndedStreamIsSurplusBeyondTheLimit) {
  StreamIndex index;
  for (uint64_t id = 1; id <= kMaxEndedStreamsOfGuest + 1; ++id) {
    ASSERT_FALSE(index.FindSurplus());
    index.Put({id, 1, 60'001, static_cast<model::Nanos>(id), id % 2 == 0 ? "a" : "b", true, 4096});
  }
  EXPECT_EQ(index.FindSurplus(), 1);
}

TEST(StoreLocksDeathTest, AFileOperationUnderASharedLockEndsTheDaemon) {
  using daemon::store::LockRank;
  daemon::store::Mutex shared(LockRank::kShared), folder(LockRank::kFolder);
  const std::lock_guard lock(shared);
  EXPECT_DEATH(daemon::store::SizeOf("/"), "a file is used under a lock");
  EXPECT_DEATH(folder.lock(), "out of order");
  EXPECT_DEATH(folder.AssertHeld(), "without its lock");
}

}  // namespace
}  // namespace tailfin::testing
