// The repository on a disk that fails, through the seam under File.
#include <gmock/gmock.h>

#include <atomic>
#include <random>

#include "common/base/disk.hpp"
#include "common/base/error.hpp"
#include "format/tfin/reader.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/store/test_chunk.hpp"

namespace tailfin::testing {
namespace {

class FailingDisk : public ::testing::Test, public Disk {
 protected:
  FailingDisk() {
    UseDisk(this);
    repository_.emplace(sandbox_.Path("repository"), daemon::Limits{}, true);
    repository_->AddStream({process_, "boot"});
  }
  ~FailingDisk() override {
    repository_.reset();
    UseDisk(nullptr);
  }

  ssize_t Write(int fd, const void* bytes, size_t size) override {
    if (room_ == 0) {
      errno = EIO;
      return -1;
    }
    size = std::min({size, room_.load(), longest_write_.load()});
    room_ -= size;
    return Disk::Write(fd, bytes, size);
  }

  void AddEvents(TestChunk& chunk, int count, std::string_view text = "") {
    while (count-- > 0) chunk.Add(model::Now(), emitted_++, text);
  }

  // As a dump reads it.
  Recording Dump() {
    const daemon::StoredStream stream = repository_->Find(process_.stream).value();
    std::string bytes;
    for (const auto& [start, chunk] : stream.chunks)
      bytes += *ReadWholeFile(stream.ChunkPath(start));
    const File file = FileWith("");
    bytes += stream.UnwrittenChunks();
    Disk::Write(file.fd(), bytes.data(), bytes.size());
    Recording recording = Recording::Load("/proc/self/fd/" + std::to_string(file.fd()));
    EXPECT_EQ(recording.damage.size(), 0);
    std::set<int64_t> numbers;
    for (const Event& event : recording.OfType("app.Step")) {
      EXPECT_TRUE(numbers.insert(event.Number("number")).second);
    }
    EXPECT_EQ(numbers.size() + recording.dropped, emitted_);
    return recording;
  }

  void Recover() {
    room_ = SIZE_MAX;
    WaitUntil("the queue is written", [&] { return !repository_->IsBehind(process_.stream); });
  }

  const Sandbox sandbox_;
  const model::Process process_{7, "app", "host", 7};
  std::atomic<size_t> room_ = SIZE_MAX, longest_write_ = SIZE_MAX;
  std::optional<daemon::Repository> repository_;
  uint64_t emitted_ = 0;
};

TEST_F(FailingDisk, ShortWritesAndAnErrorAfterAnyByteLoseNothing) {
  longest_write_ = 7;
  for (size_t room = 0; room < 600; room += 5) {
    room_ = room;
    TestChunk chunk(*repository_, process_);
    for (int block = 0; block < 2; ++block) {
      AddEvents(chunk, 2);
      chunk.Write();
    }
    chunk.Seal();
  }
  room_ = 0;
  EXPECT_EQ(Dump().dropped, 0);
  Recover();
  EXPECT_EQ(Dump().dropped, 0);
}

TEST_F(FailingDisk, TheQueueIsBoundedAndCountsWhatItDiscards) {
  std::string noise(1 << 20, '\0');
  std::mt19937_64 random(8);  // NOLINT(cert-msc51-cpp): seeded on purpose.
  for (size_t at = 0; at < noise.size(); at += 8) {
    const uint64_t word = random();
    memcpy(&noise[at], &word, sizeof word);
  }
  room_ = 0;
  for (int count = 0; count < 40; ++count) {
    TestChunk chunk(*repository_, process_);
    AddEvents(chunk, 1, noise);
    chunk.Queue();
    ASSERT_LE(repository_->Find(process_.stream)->queued_bytes, daemon::kMaxQueuedBytes);
  }
  // The newest are kept.
  EXPECT_EQ(Dump().OfType("app.Step").at(0).Number("number"), 9);
  Recover();
  EXPECT_EQ(Dump().dropped, 9);
}

}  // namespace
}  // namespace tailfin::testing
