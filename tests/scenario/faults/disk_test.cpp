// A real daemon whose disk fills or fails, and whose files are deleted or damaged. Situation D1.
#include <sys/resource.h>

#include <filesystem>

#include "format/tfin/record.hpp"
#include "tests/scenario/core/recorder.hpp"
#include "tests/support/small_disk.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Storage : public Recorder {
 protected:
  // Once this returns, the events are on disk or in the queue, in a block of their own.
  void EmitAndFlush(Child& emitter, int ticks) {
    ASSERT_EQ(emitter.Ask("ticks " + std::to_string(ticks)), std::to_string(ticks));
    MustRun({"dump", emitter.pid_text(), "-o", Path("flush.tfin")});
  }

  void ExpectAllTicks(const Child& emitter, uint64_t count) {
    Numbers numbers = DumpNumbers({emitter.pid_text()});
    EXPECT_EQ(numbers.count, count);
    EXPECT_TRUE(CountsFromZero(numbers.by_thread["emitter"]));
    EXPECT_EQ(numbers.loss_causes, "");
  }

  uint64_t TicksOnDisk() const {
    uint64_t ticks = 0;
    for (const std::string& chunk : ChunkFiles()) {
      ticks += Recording::Load(chunk).OfType("app.Tick").size();
    }
    return ticks;
  }

  void StopDaemon() {
    TearDown();
    daemon_.reset();
  }

  std::string StreamFile(const std::string& name) const {
    return fs::path(ChunkFiles().at(0)).replace_filename(name);
  }

  // The block of the first chunk that holds `wanted` ticks, which no other block does.
  tfin::Record BlockWith(size_t wanted) const {
    const File file = File::Open(ChunkFiles().at(0));
    size_t before = 0;
    for (uint64_t at = 0;;) {
      const tfin::Record record = tfin::RecordAt(file, at).value();
      const File front = FileWith(file.Read(0, at = record.end()));
      const size_t ticks =
          Recording::Load("/proc/self/fd/" + std::to_string(front.fd())).OfType("app.Tick").size();
      if (ticks - std::exchange(before, ticks) == wanted) return record;
    }
  }

  // With the daemon stopped meanwhile, they all come into one block.
  void EmitBlock(Child& emitter, int ticks) {
    daemon_->Stop();
    emitter.Ask("ticks " + std::to_string(ticks));
    daemon_->Signal(SIGCONT);
    EmitAndFlush(emitter, 0);
  }

  static void Overwrite(const std::string& path, uint64_t offset, std::string_view bytes) {
    const File file = File::Open(path, O_WRONLY);
    ASSERT_EQ(pwrite(file.fd(), bytes.data(), bytes.size(), offset), bytes.size());
  }

  static void Flip(const std::string& path, uint64_t offset) {
    Overwrite(path, offset, std::string(1, static_cast<char>(ReadWholeFile(path)->at(offset) ^ 1)));
  }
};

class FullDisk : public Storage {
 protected:
  void SetUp() override {
    if (!EnterMountNamespace()) GTEST_SKIP() << "this machine gives no mount namespace";
    disk_.emplace(Path("home"), 4 << 20);
  }

  std::optional<SmallDisk> disk_;
};

TEST_F(FullDisk, EventsCanBeDumpedThenAreCountedAndWritingResumes) {
  StartDaemon();
  const auto emitter = StartEmitter("--buffer 256k");
  EmitAndFlush(*emitter, 100);
  disk_->Fill();
  EmitAndFlush(*emitter, 100);
  ExpectAllTicks(*emitter, 200);
  EXPECT_EQ(TicksOnDisk(), 100);

  const uint64_t kept = 200 + std::stoull(emitter->Ask("ticks 20000"));
  ASSERT_LT(kept, 20200);
  const auto brief = StartEmitter();
  brief->Ask("ticks 50");
  brief->Kill();
  const auto expect_accounts = [&] {
    const Numbers numbers = DumpNumbers({emitter->pid_text()});
    EXPECT_EQ(numbers.count, kept);
    EXPECT_EQ(numbers.dropped, 20200 - kept);
    ExpectAllTicks(*brief, 50);
    EXPECT_EQ(Dump({brief->pid_text()}).OfType("tailfin.ProcessEnd").size(), 1);
  };
  expect_accounts();

  disk_->Free();
  WaitUntil("writing resumes unasked", [&] { return TicksOnDisk() == kept + 50; });
  expect_accounts();
  KillDaemon();
  StartDaemon();
  expect_accounts();
  EXPECT_THAT(Dump({emitter->pid_text()}).OfType("tailfin.Notice").at(0).fields.at("message"),
              HasSubstr("is full"));
  EXPECT_EQ(emitter->Ask("ticks 1000"), "1000");
  const Outcome outcome = emitter->Finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

TEST_F(FullDisk, ADaemonThatStartsOnItHasTheHistoryAndWhatWaited) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitAndFlush(*emitter, 100);
  disk_->Fill();
  EmitAndFlush(*emitter, 100);
  KillDaemon();
  StartDaemon();
  ExpectAllTicks(*emitter, 200);
}

TEST_F(FullDisk, ADaemonThatStopsOnItLeavesEachLossWithItsCountCauseAndWindow) {
  StartDaemon();
  const auto earlier = StartEmitter();
  EmitAndFlush(*earlier, 100);
  disk_->Fill();
  const auto later = StartEmitter();
  earlier->Ask("ticks 1000");
  later->Ask("ticks 2000");
  const model::Nanos to = model::Now();
  std::map<const Child*, Recording> whole;
  for (Child* const emitter : {earlier.get(), later.get()}) {
    emitter->Finish();
    whole[emitter] = Dump({emitter->pid_text()});
  }
  const model::Nanos ended = model::Now();

  const auto expect_loss = [&](const Child& emitter, size_t ticks_on_disk) {
    const Recording recording = Dump({emitter.pid_text()});
    EXPECT_EQ(recording.OfType("app.Tick").size(), ticks_on_disk);
    const std::vector<Event> losses = recording.OfType("jdk.DataLoss");
    ASSERT_EQ(losses.size(), 1);
    EXPECT_EQ(recording.events.size() - 1 + recording.dropped, whole.at(&emitter).events.size());
    EXPECT_THAT(losses[0].fields.at("cause"), HasSubstr("the disk took no more"));
    EXPECT_LE(losses[0].start, whole.at(&emitter).OfType("app.Tick").at(ticks_on_disk).start);
    EXPECT_THAT(losses[0].start + losses[0].duration,
                ::testing::AllOf(::testing::Ge(to), ::testing::Le(ended)));
    EXPECT_EQ(StateOf(emitter), "exited");
  };
  for (const bool is_freed : {false, true}) {
    StopDaemon();
    if (is_freed) disk_->Free();
    StartDaemon();
    expect_loss(*earlier, 100);
    expect_loss(*later, 0);
  }
}

TEST_F(FullDisk, ASnapshotThatItNeverTookLeavesNothingOutsideTheBudget) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitAndFlush(*emitter, 100);
  disk_->Fill();
  MustRun({"trigger", emitter->pid_text(), "event app.Tick", "--limit", "1"});
  emitter->Ask("ticks 1");
  WaitUntil("the snapshot begins", [&] { return fs::exists(Path("home/snapshots/s1")); });
  KillDaemon();
  StartDaemon();
  EXPECT_FALSE(fs::exists(Path("home/snapshots/s1")));
  ExpectAllTicks(*emitter, 101);
}

TEST_F(FullDisk, OnADiskSmallerThanTheBudgetOldEventsMakeWayAndOthersKeepTheirRoom) {
  StartDaemon({"--min-free", "3M", "--chunk-size", "64k"});
  const auto emitter = StartEmitter("--buffer 256k --on-full wait");
  // Each event takes more than eight bytes on disk, so they come to three times the room.
  for (int round = 0; round < 20; ++round) {
    ASSERT_EQ(emitter->Ask("noise 20000"), "20000");
    // The small files that name the streams do not ask for room.
    ASSERT_GE(disk_->FreeBytes(), (3 << 20) - 8192);
  }
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.loss_causes, "");
  EXPECT_GT(numbers.count, 40000);
}

TEST_F(Storage, AWriteThatStopsHalfwayLeavesNoTornRecord) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitAndFlush(*emitter, 10);
  const auto limit_files = [&](rlim_t size) {
    const rlimit limit{size, RLIM_INFINITY};
    ASSERT_EQ(prlimit(daemon_->pid(), RLIMIT_FSIZE, &limit, nullptr), 0);
  };
  limit_files(fs::file_size(ChunkFiles().at(0)) + 200);
  emitter->Ask("noise 1000");
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 1010);
  limit_files(RLIM_INFINITY);
  WaitUntil("writing resumes", [&] { return TicksOnDisk() == 1010; });
  StopDaemon();
  for (const std::string& chunk : ChunkFiles()) MustRun({"verify", chunk});
}

TEST_F(Storage, DeletedChunksAreCountedWheneverTheyGo) {
  StartDaemon();
  const auto emitter = StartEmitter();
  const auto expect = [&](uint64_t kept, uint64_t deleted) {
    const Numbers numbers = DumpNumbers({emitter->pid_text()});
    EXPECT_EQ(numbers.count, kept);
    // The daemon's own events, one a second, are among the deleted.
    EXPECT_THAT(numbers.dropped,
                ::testing::AllOf(::testing::Ge(deleted), ::testing::Lt(deleted + 100)));
    EXPECT_THAT(numbers.loss_causes, HasSubstr("deleted"));
  };
  const auto delete_ticks = [&] {
    for (const std::string& chunk : ChunkFiles()) {
      if (!Recording::Load(chunk).OfType("app.Tick").empty()) fs::remove(chunk);
    }
  };
  EmitAndFlush(*emitter, 100);
  daemon_->Stop();
  fs::remove_all(StreamFile(""));
  daemon_->Signal(SIGCONT);
  emitter->Ask("ticks 200");
  expect(200, 100);

  StopDaemon();
  delete_ticks();
  StartDaemon();
  emitter->Ask("ticks 400");
  expect(400, 300);

  emitter->Finish();
  expect(400, 300);
  delete_ticks();
  expect(0, 700);
}

// The file has its length, but the last of its content never reached the disk; nor did that of the
// file which names the stream.
TEST_F(Storage, AfterAPowerLossATornTailIsAGapAndTheRestIsWhole) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitBlock(*emitter, 10);
  EmitBlock(*emitter, 20);
  KillDaemon();
  emitter->Kill();
  const uint64_t torn = BlockWith(20).end() - 10;
  Overwrite(ChunkFiles().at(0), torn, std::string(fs::file_size(ChunkFiles().at(0)) - torn, '\0'));
  fs::resize_file(StreamFile("stream"), 0);
  StartDaemon();
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 10);
  EXPECT_THAT(numbers.loss_causes, HasSubstr("cut short"));
  EXPECT_THAT(MustRun({"ls"}), HasSubstr("emitter"));
}

TEST_F(Storage, AFlippedByteCostsOneBlockAndEveryOutputSaysSo) {
  StartDaemon();
  const auto emitter = StartEmitter();
  for (const int ticks : {1000, 200, 4000}) EmitBlock(*emitter, ticks);
  emitter->Finish();
  DumpToFile({emitter->pid_text()});
  const std::string chunk = ChunkFiles().at(0);
  Flip(chunk, BlockWith(200).end() - 1);

  const Outcome dump = Tailfin({"dump", emitter->pid_text(), "-o", Path("a.tfin")});
  EXPECT_EQ(dump.status, 1);
  EXPECT_THAT(dump.err, HasSubstr("checksum"));
  const Recording saved = Recording::Load(Path("a.tfin"));
  EXPECT_EQ(saved.OfType("app.Tick").size(), 5000);
  EXPECT_EQ(saved.dropped, 200);

  const Outcome summary = Tailfin({"summary", "--json", chunk});
  EXPECT_EQ(summary.status, 1);
  EXPECT_THAT(summary.out, HasSubstr(R"("dropped":200,)"));
  EXPECT_EQ(Tailfin({"convert", chunk, "-o", Path("a.html")}).status, 1);
  EXPECT_THAT(*ReadWholeFile(Path("a.html")),
              HasSubstr(R"("events":200,"gaps":0,"cause":"the file is damaged")"));
}

TEST_F(Storage, AFlippedByteInTheDaemonsOwnFilesChangesNoName) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitAndFlush(*emitter, 10);
  KillDaemon();
  const std::string journal = StreamFile("definitions");
  Flip(journal, ReadWholeFile(journal)->find("app.Tick"));
  emitter->Ask("ticks 20");
  StartDaemon();
  EmitAndFlush(*emitter, 0);
  emitter->Ask("ticks 40");
  emitter->Finish();
  // Only the events whose type was in the journal alone are lost.
  const Recording recording = Dump({emitter->pid_text()});
  EXPECT_EQ(recording.OfType("app.Tick").size(), 50);
  EXPECT_EQ(recording.dropped, 20);

  StopDaemon();
  Flip(StreamFile("stream"), ReadWholeFile(StreamFile("stream"))->find("emitter"));
  StartDaemon();
  EXPECT_THAT(MustRun({"ls"}), HasSubstr(" emitter "));
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 50);
}

TEST_F(Storage, ASecondDaemonLeavesTheRepositoryAloneWhateverItsHome) {
  StartDaemon();
  const auto emitter = StartEmitter();
  EmitAndFlush(*emitter, 10);
  const Sandbox other;
  fs::create_directories(other.Path("home"));
  fs::create_directory_symlink(Path("home/repository"), other.Path("home/repository"));
  const Outcome second = RunCommand({BuildPath("bin/tailfind")}, other.Environment());
  EXPECT_EQ(second.status, 3);
  EXPECT_THAT(second.err, HasSubstr("another daemon records to"));
  emitter->Ask("ticks 10");
  ExpectAllTicks(*emitter, 20);
}

}  // namespace
}  // namespace tailfin::testing
