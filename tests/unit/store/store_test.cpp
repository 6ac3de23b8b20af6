#include "tests/unit/store/store_test.hpp"

#include <filesystem>
#include <numeric>

#include "format/tfin/chunk_locator.hpp"
#include "proto/control.pb.h"
#include "tests/support/disk_usage.hpp"

namespace tailfin::testing {
namespace {

void ReadListed(const control::Stream& stream, Recording& recording) {
  std::vector<tfin::ChunkLocator::Listed> files;
  for (const control::Chunk& chunk : stream.chunks()) files.push_back({chunk.path(), chunk.size()});
  const auto open = [&](size_t index) -> std::optional<File> {
    Descriptor file(::open(files[index].path.c_str(), O_RDONLY | O_CLOEXEC));
    return file ? std::optional(File(std::move(file), files[index].path)) : std::nullopt;
  };
  tfin::ChunkLocator locator({.pid = stream.pid(), .stream = stream.id()}, files, open);
  const model::ReadOptions options{
      .on_damage = [](const model::Damage& damage) { ADD_FAILURE() << damage.reason; },
      .strict = true};
  for (size_t index = 0; index < files.size(); ++index) {
    const auto located = locator.Locate(index);
    ASSERT_TRUE(located) << files[index].path;
    tfin::ReadBetween(*located->file, located->begin, located->begin + files[index].size, options,
                      recording);
  }
}

}  // namespace

std::vector<int64_t> Sequence(int64_t first, int64_t end) {
  std::vector<int64_t> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::vector<int64_t> NumbersIn(const Recording& recording) {
  std::vector<int64_t> numbers;
  for (const Event& event : recording.OfType("app.Step")) numbers.push_back(event.Number("number"));
  return numbers;
}

StoreTest::~StoreTest() {
  repository_.reset();
  UseDisk(nullptr);
  std::error_code none;
  std::filesystem::remove_all(folder_in_memory_, none);
}

void StoreTest::MoveToMemory() {
  std::string folder = "/dev/shm/tailfin-test-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return;  // The test is then only slower.
  folder_in_memory_ = folder;
  state_ = folder + "/state";
}

void StoreTest::Open(const daemon::Limits& limits, bool durable) {
  repository_.reset();
  limits_ = limits;
  repository_.emplace(state_ + "/repository", limits_, durable, clock_, daemon::Upkeep::kByCaller);
}

// cp keeps the links between snapshots and streams.
void StoreTest::SaveCrashImage(const std::string& name) {
  ASSERT_EQ(RunCommand({"cp", "-a", state_, sandbox_.Path(name)}).status, 0);
}

void StoreTest::OpenCrashImage(const std::string& name) {
  repository_.reset();
  std::filesystem::remove_all(state_);
  std::filesystem::rename(sandbox_.Path(name), state_);
  Open(limits_);
}

model::Process StoreTest::Start(const std::string& name, uid_t owner) {
  clock_.Advance(1000);
  model::Process process{++last_pid_, name, "host", random_()};
  repository_->AddStream({process, "boot", 0, clock_.Now(), false, owner});
  return process;
}

void StoreTest::End(const model::Process& process) {
  clock_.Advance(1000);
  repository_->EndStream(process.stream, clock_.Now());
}

void StoreTest::AddEvent(TestChunk& chunk, const model::Process& process, size_t text_size) {
  std::string text(text_size / 8 * 8, '\0');
  for (size_t at = 0; at < text.size(); at += 8) {
    const uint64_t word = random_();
    memcpy(&text[at], &word, sizeof word);
  }
  clock_.Advance(1000);
  chunk.Add(clock_.Now(), emitted_[process.stream]++, text);
}

void StoreTest::Write(const model::Process& process, int chunks, size_t text_size) {
  while (chunks-- > 0) {
    TestChunk chunk(*repository_, process);
    AddEvent(chunk, process, text_size);
    chunk.Seal();
  }
}

model::Process StoreTest::RunBriefly(const std::string& name, int chunks, size_t text_size) {
  model::Process process = Start(name);
  Write(process, chunks, text_size);
  End(process);
  return process;
}

void StoreTest::Pass(model::Nanos time) {
  clock_.Advance(time);
  repository_->Maintain();
}

daemon::StoredStream StoreTest::Stored(const model::Process& process) const {
  return repository_->Find(process.stream).value();
}

Recording StoreTest::Read(const daemon::StoredStream& stream) {
  control::Stream message;
  stream.Describe(message, true);
  Recording recording;
  ReadListed(message, recording);
  const std::string unwritten = stream.UnwrittenChunks();
  const File file = FileWith("");
  EXPECT_EQ(write(file.fd(), unwritten.data(), unwritten.size()), unwritten.size());
  tfin::Read(file, unwritten.size(), {}, recording);
  return recording;
}

Recording StoreTest::Read(const control::Snapshot& snapshot) {
  Recording recording;
  ReadListed(snapshot.stream(), recording);
  return recording;
}

std::vector<int64_t> StoreTest::Numbers(const model::Process& process) const {
  return NumbersIn(Read(Stored(process)));
}

uint64_t StoreTest::DiskUsage() const { return testing::DiskUsage(state_); }

std::string StoreTest::PathOf(int fd) {
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd));
}

}  // namespace tailfin::testing
