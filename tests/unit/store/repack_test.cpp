// A sealed chunk of small blocks is repacked, unless that could harm someone.
#include <filesystem>

#include "format/tfin/chunk_spans.hpp"
#include "tests/unit/store/store_test.hpp"

namespace tailfin::testing {
namespace {

class Repacking : public StoreTest {
 protected:
  struct Sealed {
    model::Nanos start;
    std::string path;
    std::string bytes;
    Recording recording;
  };

  Repacking() {
    Open();
    process_ = Start();
  }

  int Sync(int fd) override {
    errno = EIO;
    return PathOf(fd).ends_with(".new") && fails_drafts_ ? -1 : 0;
  }

  // What it gives is the chunk as it was before it was sealed.
  Sealed SealSmallBlocks(const std::function<void(const Sealed&)>& before_sealing = {}) {
    TestChunk chunk(*repository_, process_);
    for (uint64_t block = 0; block < 30; ++block) {
      const std::string type = "app.Step" + std::to_string(block % 3);
      clock_.Advance(model::kSecond);
      chunk.Add(clock_.Now(), block, "step " + std::to_string(block), type);
      chunk.Add(clock_.Now(), block, std::nullopt, type);
      chunk.Write(++serial_);
    }
    const std::string path = Stored(process_).ChunkPath(chunk.start());
    Sealed sealed{chunk.start(), path, *ReadWholeFile(path), Recording::Load(path)};
    if (before_sealing) before_sealing(sealed);
    chunk.Seal();
    return sealed;
  }

  void ExpectLeftAlone(const Sealed& sealed) {
    repository_->Maintain();
    EXPECT_THAT(*ReadWholeFile(sealed.path), ::testing::StartsWith(sealed.bytes));
    EXPECT_FALSE(std::filesystem::exists(sealed.path + ".new"));
    const uint64_t counted = repository_->bytes();
    Open();
    EXPECT_EQ(repository_->bytes(), counted);
  }

  model::Process process_;
  bool fails_drafts_ = false;
  uint64_t serial_ = 0;
};

// An event is known by its chunk's start, its type, and its position among those of that type.
TEST_F(Repacking, KeepsEveryEventsIdentityAndTheSerialInAThirdOfTheRoom) {
  const Sealed sealed = SealSmallBlocks();
  End(process_);
  repository_->Maintain();
  const File file = File::Open(sealed.path);
  EXPECT_LT(file.Size(), sealed.bytes.size() / 3);
  EXPECT_EQ(tfin::IdOfOnlyChunk(file), tfin::ChunkId(process_, sealed.start));
  const Recording repacked = Read(Stored(process_));
  EXPECT_EQ(repacked.events.size(), 60);
  for (const char* const type : {"app.Step0", "app.Step1", "app.Step2"}) {
    EXPECT_EQ(repacked.OfType(type), sealed.recording.OfType(type));
  }
  EXPECT_EQ(Stored(process_).chunk_bytes, file.Size());
  Open();
  EXPECT_EQ(Stored(process_).LastSerial(), serial_);
  EXPECT_FALSE(repository_->IsBehind(process_.stream));
}

TEST_F(Repacking, AFlippedByteThenCostsTenSeconds) {
  const Sealed sealed = SealSmallBlocks();
  repository_->Maintain();
  std::string bytes = *ReadWholeFile(sealed.path);
  uint32_t index_size = 0;
  memcpy(&index_size, &bytes[bytes.size() - sizeof index_size], sizeof index_size);
  bytes[bytes.size() - index_size - 1] ^= 1;
  const File file = FileWith(bytes);
  EXPECT_EQ(Recording::Load("/proc/self/fd/" + std::to_string(file.fd())).events.size(), 2 * 20);
}

TEST_F(Repacking, LeavesAChunkThatAReaderKnowsOf) {
  ExpectLeftAlone(SealSmallBlocks([&](auto&) { repository_->FindToRead(process_.stream); }));
}

TEST_F(Repacking, LeavesAChunkThatAReaderLearnsOfAfterTheStreamsEnd) {
  const Sealed sealed = SealSmallBlocks();
  End(process_);
  repository_->FindToRead(process_.stream);
  ExpectLeftAlone(sealed);
}

TEST_F(Repacking, LeavesAChunkThatASnapshotHolds) {
  ExpectLeftAlone(SealSmallBlocks(
      [&](auto&) { repository_->BeginSnapshot(process_.stream, "asked", clock_.Now(), {}); }));
}

TEST_F(Repacking, LeavesAChunkWhenTheDiskFails) {
  fails_drafts_ = true;
  ExpectLeftAlone(SealSmallBlocks());
}

TEST_F(Repacking, LeavesDamageToBeReported) {
  const Sealed sealed = SealSmallBlocks([](const Sealed& open) {
    const char flipped = static_cast<char>(~open.bytes.back());
    const auto last = static_cast<off_t>(open.bytes.size() - 1);
    ASSERT_EQ(pwrite(File::Open(open.path, O_WRONLY).fd(), &flipped, 1, last), 1);
  });
  repository_->Maintain();
  EXPECT_EQ(Recording::Load(sealed.path).damage.size(), 1);
}

}  // namespace
}  // namespace tailfin::testing
