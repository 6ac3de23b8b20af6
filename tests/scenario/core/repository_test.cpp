// Rotation, the budget and retention.
#include <filesystem>

#include "tests/scenario/core/recorder.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

class Repository : public Recorder {
 protected:
  uint64_t BytesOnDisk() const {
    daemon_->Stop();
    uint64_t bytes = 0;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(Path("home/repository"))) {
      bytes += entry.is_regular_file() ? entry.file_size() : 0;
    }
    daemon_->Signal(SIGCONT);
    return bytes;
  }
};

TEST_F(Repository, RotatesBySizeAndEachChunkReadsAlone) {
  StartDaemon({"--chunk-size", "16KiB"});
  const auto emitter = StartEmitter();
  emitter->Ask("noise 20000");
  EXPECT_GT(DumpNumbers({emitter->pid_text()}).chunks, 5);
  size_t events = 0;
  for (const std::string& chunk : ChunkFiles()) {
    MustRun({"verify", chunk});
    EXPECT_LT(std::filesystem::file_size(chunk), 48 << 10);
    for (const Event& event : Recording::Load(chunk).OfType("app.Tick")) {
      events += event.thread == "emitter";
    }
  }
  EXPECT_EQ(events, 20000);
}

TEST_F(Repository, AfterManyWrapsNamesResolveAndAQuietProcessKeepsItsHistory) {
  constexpr uint64_t kBudget = 256 << 10;
  StartDaemon({"--budget", "256k"});
  const auto quiet = StartEmitter();
  quiet->Ask("ticks 10");
  const auto noisy = StartEmitter("--on-full wait");
  // Each event takes more than eight bytes on disk.
  for (int wrap = 0; wrap < (kIsSanitized ? 5 : 100); ++wrap) {
    ASSERT_EQ(noisy->Ask("noise 32768"), "32768");
    ASSERT_LE(wrap % 10 == 4 ? BytesOnDisk() : 0, kBudget);
  }
  DumpToFile({noisy->pid_text()});
  const model::Nanos before = model::Now();
  noisy->Ask("parked 1");
  const model::Nanos after = model::Now();
  noisy->Ask("noise 1000");

  const Recording window =
      Dump({noisy->pid_text(), "--from", std::to_string(before), "--to", std::to_string(after)});
  EXPECT_EQ(window.OfType("app.Empty").at(0).thread, "parked");
  EXPECT_EQ(window.OfType("app.Tick").size(), 0);
  const Numbers kept = DumpNumbers({noisy->pid_text()});
  EXPECT_EQ(kept.loss_causes, "");
  EXPECT_GT(kept.by_thread.at("emitter").size(), 10000);
  EXPECT_LT(kept.count, 32768);
  EXPECT_EQ(DumpNumbers({quiet->pid_text()}).count, 10);
  EXPECT_THAT(Tailfin({"dump", noisy->pid_text(), "--last", "1h", "-o", Path("a.tfin")}).err,
              HasSubstr("has no events from before"));
}

TEST_F(Repository, AnEndedProcessIsForgottenAfterTheTimeToKeep) {
  StartDaemon();
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 1");
  emitter->Finish();
  EXPECT_EQ(StateOf(*emitter), "exited");
  MustRun({"daemon", "start", "--keep", "1s"});
  WaitUntil("it expires", [&] { return StateOf(*emitter).empty(); });
  EXPECT_EQ(BytesOnDisk(), 0);
}

TEST_F(Repository, ADaemonStartedOnDemandKeepsTheLastLimits) {
  MustRun({"daemon", "start", "--budget", "2GiB", "--keep", "1h30m"});
  MustRun({"daemon", "stop"});
  EXPECT_EQ(Tailfin({"daemon", "status"}).status, 3);
  EXPECT_EQ(MustRun({"ls", "--json"}), "{\"processes\":[],\"snapshots\":[]}\n");
  EXPECT_THAT(MustRun({"daemon", "status", "--json"}),
              HasSubstr(R"("bytes":0,"budget":2147483648,"keep":5400000000000)"));
  const Outcome second = RunCommand({BuildPath("bin/tailfind")}, Environment());
  EXPECT_EQ(second.status, 3);
  EXPECT_THAT(second.err, HasSubstr("already"));
}

TEST_F(Repository, EventsWaitInSharedMemoryWhileTheDiskIsFull) {
  StartDaemon({"--min-free", "100000T"});
  const auto emitter = StartEmitter();
  emitter->Ask("ticks 100");
  EXPECT_EQ(DumpNumbers({emitter->pid_text()}).count, 100);
  EXPECT_THAT(Dump({emitter->pid_text()}).OfType("tailfin.Notice").at(0).fields.at("message"),
              HasSubstr("is full"));
  emitter->Kill();
  EXPECT_EQ(ChunkFiles().size(), 0);
  MustRun({"daemon", "start", "--min-free", "0"});
  WaitUntil("the events are written", [&] {
    return std::ranges::any_of(ChunkFiles(), [](const std::string& chunk) {
      return !Recording::Load(chunk).OfType("app.Tick").empty();
    });
  });
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 100);
  EXPECT_EQ(numbers.loss_causes, "");
}

TEST_F(Repository, RunCountsWhatItsBudgetEvictsAsDropped) {
  Child run({BuildPath("bin/tailfin"), "run", "--cpu", "off", "--on-full", "wait", "--budget",
             "256k", "-o", Path("run.tfin"), "--", BuildPath("programs/emitter")},
            Environment() + Words{"ASAN_OPTIONS=verify_asan_link_order=0"});
  EXPECT_EQ(run.Ask("noise 100000"), "100000");
  EXPECT_EQ(run.Finish().status, 0);
  const Recording recording = Recording::Load(Path("run.tfin"));
  EXPECT_GT(recording.dropped, 50000);
  // What was evicted may include the daemon's own events, one a second.
  EXPECT_NEAR(recording.OfType("app.Tick").size() + recording.dropped, 100030, 30);
}

}  // namespace
}  // namespace tailfin::testing
