// A sealed chunk of small blocks is repacked, unless that could harm someone.
#include <gmock/gmock.h>

#include <atomic>
#include <filesystem>

#include "common/base/disk.hpp"
#include "format/tfin/reader.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/store/test_chunk.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;

class Repacking : public ::testing::Test, public Disk {
 protected:
  struct Sealed {
    std::string path;
    std::string bytes;
    std::vector<Event> events;
  };

  Repacking() {
    UseDisk(this);
    Open();
    repository_->AddStream({process_, "boot"});
  }
  ~Repacking() override {
    repository_.reset();
    UseDisk(nullptr);
  }

  void Open() {
    repository_.reset();
    repository_.emplace(sandbox_.Path("repository"), daemon::Limits{}, true);
  }

  int Sync(int fd) override {
    const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(fd));
    if (path.extension() != ".new" || !fails_a_draft_.exchange(false)) return Disk::Sync(fd);
    errno = EIO;
    return -1;
  }

  // What it gives is the chunk as it was before it was sealed.
  Sealed SealSmallBlocks(const std::function<void(const Sealed&)>& before_sealing = {}) {
    TestChunk chunk(*repository_, process_);
    const model::Nanos start = model::Now();
    for (uint64_t block = 0; block < 30; ++block) {
      const std::string type = "app.Step" + std::to_string(block % 3);
      const model::Nanos time = start + static_cast<model::Nanos>(block) * model::kSecond;
      chunk.Add(time, block, "step " + std::to_string(block), type);
      chunk.Add(time, block, std::nullopt, type);
      chunk.Write(++serial_);
    }
    const daemon::StoredStream stream = repository_->Find(process_.stream).value();
    const std::string path = stream.ChunkPath(stream.chunks.rbegin()->first);
    const Sealed sealed{path, *ReadWholeFile(path), Recording::Load(path).events};
    if (before_sealing) before_sealing(sealed);
    chunk.Seal();
    return sealed;
  }

  // Chunks take their turns, so all earlier ones have then had theirs.
  Sealed AwaitRepackedChunk() {
    const Sealed sealed = SealSmallBlocks();
    WaitUntil("it is repacked", [&] { return fs::file_size(sealed.path) < sealed.bytes.size(); });
    return sealed;
  }

  void ExpectLeftAlone(const Sealed& sealed) {
    AwaitRepackedChunk();
    EXPECT_THAT(*ReadWholeFile(sealed.path), ::testing::StartsWith(sealed.bytes));
    EXPECT_FALSE(fs::exists(sealed.path + ".new"));
    const uint64_t counted = repository_->bytes();
    Open();
    EXPECT_EQ(repository_->bytes(), counted);
  }

  const Sandbox sandbox_;
  const model::Process process_{7, "app", "host", 7};
  std::atomic<bool> fails_a_draft_ = false;
  std::optional<daemon::Repository> repository_;
  uint64_t serial_ = 0;
};

TEST_F(Repacking, KeepsEveryEventAndTheSerialInAThirdOfTheRoom) {
  const Sealed sealed = AwaitRepackedChunk();
  EXPECT_LT(fs::file_size(sealed.path), sealed.bytes.size() / 3);
  EXPECT_THAT(Recording::Load(sealed.path).events,
              ::testing::UnorderedElementsAreArray(sealed.events));
  const File file = File::Open(sealed.path);
  const auto fail = [](const model::Damage& damage) { ADD_FAILURE() << damage.reason; };
  Recording verified;
  tfin::Read(file, file.Size(), {.on_damage = fail, .strict = true}, verified);
  EXPECT_EQ(repository_->Find(process_.stream)->chunk_bytes, fs::file_size(sealed.path));
  Open();
  EXPECT_EQ(repository_->Find(process_.stream)->LastSerial(), serial_);
  EXPECT_FALSE(repository_->IsBehind(process_.stream));
}

TEST_F(Repacking, AFlippedByteThenCostsTenSeconds) {
  std::string bytes = *ReadWholeFile(AwaitRepackedChunk().path);
  uint32_t index_size = 0;
  memcpy(&index_size, &bytes[bytes.size() - sizeof index_size], sizeof index_size);
  bytes[bytes.size() - index_size - 1] ^= 1;
  const File file = FileWith(bytes);
  EXPECT_EQ(Recording::Load("/proc/self/fd/" + std::to_string(file.fd())).events.size(), 2 * 20);
}

TEST_F(Repacking, LeavesAChunkThatAReaderKnowsOf) {
  ExpectLeftAlone(SealSmallBlocks([&](auto&) { repository_->FindToRead(process_.stream); }));
}

TEST_F(Repacking, LeavesAChunkThatASnapshotHolds) {
  ExpectLeftAlone(SealSmallBlocks(
      [&](auto&) { repository_->BeginSnapshot(process_.stream, "asked", model::Now(), {}); }));
}

TEST_F(Repacking, LeavesAChunkWhenTheDiskFails) {
  fails_a_draft_ = true;
  ExpectLeftAlone(SealSmallBlocks());
}

TEST_F(Repacking, LeavesDamageToBeReported) {
  const Sealed sealed = SealSmallBlocks([](const Sealed& open) {
    const char flipped = static_cast<char>(~open.bytes.back());
    const auto last = static_cast<off_t>(open.bytes.size() - 1);
    ASSERT_EQ(pwrite(File::Open(open.path, O_WRONLY).fd(), &flipped, 1, last), 1);
  });
  AwaitRepackedChunk();
  EXPECT_EQ(Recording::Load(sealed.path).damage.size(), 1);
}

}  // namespace
}  // namespace tailfin::testing
