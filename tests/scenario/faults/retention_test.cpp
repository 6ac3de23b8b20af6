// The budget and its readers at ten times the usual load, with a real daemon.
#include <fmt/core.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "daemon/store/repository.hpp"
#include "format/tfin/reader.hpp"
#include "tests/scenario/core/recorder.hpp"
#include "tests/support/disk_usage.hpp"
#include "tests/support/small_disk.hpp"
#include "tests/unit/store/test_chunk.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

class Retention : public Recorder {
 protected:
  // Of the daemon's whole home, at one moment.
  uint64_t DiskUsageOfHome() const {
    daemon_->Stop();
    const uint64_t bytes = DiskUsage(Path("home"));
    daemon_->Signal(SIGCONT);
    return bytes;
  }

  uint64_t CountedBytes() const {
    const std::string status = MustRun({"daemon", "status", "--json"});
    return std::stoull(status.substr(status.find(R"("bytes":)") + 8));
  }

  static Words WithFewDescriptors(const Words& arguments) {
    return Words{"prlimit", "--nofile=128:128", BuildPath("bin/tailfin")} + arguments;
  }

  // Gives how many ticks that took.
  static size_t EmitManyChunks(Child& emitter) {
    constexpr int kRounds = 55, kTicks = 10'000;
    for (int round = 0; round < kRounds; ++round) emitter.Ask(fmt::format("noise {}", kTicks));
    return size_t{kRounds} * kTicks;
  }

  // Without reading them as rows.
  void ExpectTicksIn(const std::string& path, size_t ticks, size_t least_chunks) const {
    struct Counter final : model::Sink {
      bool TakeTotals(const model::Chunk& chunk, const model::Totals& totals) override {
        ++chunks;
        for (model::Id id = 1; id <= totals.events_by_type.size(); ++id) {
          if (chunk.constants.types[id].name == "app.Tick") ticks += totals.events_by_type[id - 1];
        }
        return true;
      }
      void Write(const model::Chunk& /*chunk*/, const model::Batch& /*batch*/) override {}
      size_t chunks = 0, ticks = 0;
    } counter;
    const File file = File::Open(Path(path));
    tfin::Read(file, file.Size(), {}, counter);
    EXPECT_EQ(counter.ticks, ticks) << path;
    EXPECT_GE(counter.chunks, least_chunks) << path;
  }
};

TEST_F(Retention, ThreeThousandShortProcessesStayWithinTheBudgetAsDuCounts) {
  StartDaemon({"--budget", "4M"});
  Child shell({BuildPath("bin/tailfin"), "run", "--", "sh", "-c",
               "while read n; do for i in $(seq $n); do /bin/true; done; sh -c 'echo $$'; done"},
              Environment());
  std::string last;
  for (int round = 0; round < 30; ++round) {
    last = shell.Ask("100");
    ASSERT_LE(DiskUsageOfHome(), 4 << 20) << round;
  }
  EXPECT_EQ(shell.Finish().status, 0);
  EXPECT_GT(CountedBytes(), 3 << 20);
  MustRun({"dump", last, "-o", Path("last.tfin")});
}

TEST_F(Retention, IdleProcessesStayWithinTheBudgetAsDuCounts) {
  StartDaemon({"--budget", "1M", "--rotate", "100ms"});
  Child shell({BuildPath("bin/tailfin"), "run", "--", "sh", "-c",
               "exec 3<&0; for i in $(seq 150); do cat <&3 >/dev/null & done; echo; wait"},
              Environment());
  shell.ReadLine();
  WaitUntil("they have written more than the budget", [&] {
    EXPECT_LE(DiskUsageOfHome(), 1 << 20);
    return HasFailure() || Tailfin({"dump", "--all", "--last", "1h", "-o", Path("all.tfin")})
                                   .err.find("has no events from before") != std::string::npos;
  });
  EXPECT_LE(DiskUsageOfHome(), 1 << 20);
  EXPECT_EQ(shell.Finish().status, 0);
}

TEST_F(Retention, SevenHundredChunksAreReadWithFewDescriptorsAndEvictionCannotOvertakeThat) {
  StartDaemon({"--chunk-size", "4k"});
  const auto emitter = StartEmitter("--on-full wait --buffer 256k");
  const size_t ticks = EmitManyChunks(*emitter);
  emitter->Signal(SIGABRT);
  emitter->Finish();
  const auto must_run = [&](const Words& arguments) {
    const Outcome outcome = RunCommand(WithFewDescriptors(arguments), Environment());
    ASSERT_EQ(outcome.status, 0) << outcome;
  };
  for (const std::string& source : {emitter->pid_text(), std::string("s1")}) {
    must_run({"dump", source, "-o", Path("few.tfin")});
    ExpectTicksIn("few.tfin", ticks, 700);
  }
  must_run({"watch", emitter->pid_text()});
  MustRun({"rm", "s1"});

  // The dump stops at the first chunk, to tell a full pipe of harmless damage in its header.
  const std::vector<std::string> chunks = ChunkFiles();
  ASSERT_EQ(pwrite(File::Open(chunks.front(), O_WRONLY).fd(), "\xff", 1, 33), 1);
  ASSERT_EQ(mkfifo(Path("errors").c_str(), 0600), 0);
  const File errors = File::Open(Path("errors"), O_RDWR | O_NONBLOCK);
  while (write(errors.fd(), "x", 1) == 1) {
  }
  Child dump(Words{"sh", "-c", R"(exec "$@" 2>"$0")", Path("errors")} +
                 WithFewDescriptors({"dump", emitter->pid_text(), "-o", Path("slow.tfin")}),
             Environment());
  WaitUntil("the dump has pinned the last chunk", [&] {
    return ReadWholeFile("/proc/" + dump.pid_text() + "/maps")->find(chunks.back()) !=
           std::string::npos;
  });
  MustRun({"daemon", "start", "--keep", "1s"});
  WaitUntil("all has expired", [&] { return CountedBytes() == 0; });
  std::string room(64 << 10, '\0');
  ASSERT_GT(read(errors.fd(), room.data(), room.size()), 0);
  EXPECT_EQ(dump.Finish().status, 1);
  ExpectTicksIn("slow.tfin", ticks, 700);

  const Outcome gone = Tailfin({"dump", emitter->pid_text(), "-o", Path("gone.tfin")});
  EXPECT_THAT(gone.err, HasSubstr("evicted"));
  EXPECT_THAT(gone.err, ::testing::Not(HasSubstr("not been recorded")));
}

TEST_F(Retention, RunSavesSevenHundredProcessesWithFewDescriptors) {
  // The daemon that `run` starts has the same limit, so the processes come one at a time.
  const Outcome outcome =
      RunCommand(WithFewDescriptors({"run", "-o", Path("run.tfin"), "--", "sh", "-c",
                                     "for i in $(seq 700); do /bin/sleep 0.002; done"}),
                 Environment());
  EXPECT_EQ(outcome.status, 0) << outcome;
  ExpectTicksIn("run.tfin", 0, 700);
}

TEST_F(Retention, AProgramThatCrashesFourteenTimesPaysWithItsOwnSnapshots) {
  StartDaemon({"--budget", "8M"});
  const auto quiet = StartEmitter();
  MustRun({"trigger", quiet->pid_text(), "event app.Tick", "--limit", "1", "--after", "0"});
  quiet->Ask("ticks 1");
  WaitUntil("it has its snapshot", [&] {
    return MustRun({"ls", "--json"}).find(R"("complete":true)") != std::string::npos;
  });
  quiet->Ask("ticks 99");
  Words pids;
  for (int crash = 0; crash < 14; ++crash) {
    const auto noisy = StartEmitter("--on-full wait");
    noisy->Ask("noise 120000");  // Over a megabyte.
    noisy->Signal(SIGABRT);
    pids.push_back(noisy->pid_text());
    noisy->Finish();
    WaitUntil("it has ended", [&] { return StateOf(*noisy) == "exited"; });
    ASSERT_LE(DiskUsageOfHome(), 8 << 20);
  }
  EXPECT_EQ(DumpNumbers({quiet->pid_text()}).count, 100);
  EXPECT_EQ(DumpNumbers({"s1"}).count, 1);
  EXPECT_EQ(DumpNumbers({"s15"}).count, 120000);
  EXPECT_THAT(Tailfin({"dump", "s2", "-o", Path("a.tfin")}).err, HasSubstr("no snapshot"));
  EXPECT_THAT(Tailfin({"dump", pids[0], "-o", Path("a.tfin")}).err, HasSubstr("evicted"));
}

TEST_F(Retention, DrainingGoesOnWhileALowerBudgetEvictsFortySixThousandChunks) {
  // In memory, since a real disk may take minutes to remove so many files.
  if (!EnterMountNamespace()) GTEST_SKIP() << "this machine gives no mount namespace";
  const SmallDisk disk(Path("home"), 512 << 20);
  std::string halfway;
  {
    daemon::Repository repository(Path("home/repository"), {}, true, Clock::Real(),
                                  daemon::Upkeep::kByCaller);
    for (uint32_t pid = 1; pid <= 16; ++pid) {
      const model::Process process{pid, "earlier", "host", pid};
      repository.AddStream({process, "boot"});
      for (int number = 0; number < 46'000 / 16; ++number) {
        TestChunk chunk(repository, process);
        chunk.Add(model::Now(), number);
        chunk.Queue();
      }
      repository.EndStream(pid, model::Now());
      if (pid == 8) halfway = repository.Find(pid)->IdentityPath();
    }
  }
  StartDaemon();
  const auto emitter = StartEmitter("--buffer 256k --on-full wait");
  // The eviction hangs when it comes to save this file, for as long as the test likes.
  ASSERT_EQ(mkfifo(Path("home/pipe").c_str(), 0600), 0);
  std::filesystem::rename(Path("home/pipe"), halfway);
  MustRun({"daemon", "start", "--budget", "16M"});
  WaitUntil("the eviction is halfway", [&] { return CountedBytes() < (105 << 20); });

  // That is many buffers, so the answer comes only if the daemon drains.
  ASSERT_EQ(emitter->Ask("ticks 200000"), "200000");
  const auto later = StartEmitter();
  later->Ask("ticks 10");
  EXPECT_EQ(DumpNumbers({later->pid_text()}).count, 10);
  EXPECT_GT(CountedBytes(), 90 << 20);

  const File reader = File::Open(halfway, O_RDWR);
  std::filesystem::remove(halfway);
  WaitUntil("the budget holds", [&] { return CountedBytes() <= (16 << 20); });
  const Numbers numbers = DumpNumbers({emitter->pid_text()});
  EXPECT_EQ(numbers.count, 200000);
  EXPECT_EQ(numbers.loss_causes, "");
  TearDown();
  daemon_.reset();
}

TEST_F(Retention, WatchShowsEachEventOnceThoughChunksAreMergedBetweenItsLooks) {
  StartDaemon({"--rotate", "10ms"});
  const auto emitter = StartEmitter();
  const auto emit_chunks = [&](int count) {
    while (count-- > 0) {
      const std::vector<std::string> before = ChunkFiles();
      WaitUntil("a chunk begins", [&] {
        emitter->Ask("ticks 1");
        DumpToFile({emitter->pid_text()});
        return before.empty() || ChunkFiles().back() != before.back();
      });
    }
  };
  emit_chunks(5);
  const uint64_t seen = DumpNumbers({emitter->pid_text()}).count;
  Child watch({"sh", "-c", R"(exec "$@" 2>&1)", "sh", BuildPath("bin/tailfin"), "watch",
               emitter->pid_text(), "--events", "app.Tick", "--json"},
              Environment());
  ASSERT_THAT(watch.ReadLine(), HasSubstr("watching"));
  watch.Stop();
  emit_chunks(5);
  const std::string tenth = ChunkFiles().back();
  WaitUntil("they are merged", [&] { return !std::filesystem::exists(tenth); });
  watch.Signal(SIGCONT);
  emitter->Ask("ticks 1");
  emitter->Finish();

  Numbers all = DumpNumbers({emitter->pid_text()});
  EXPECT_TRUE(CountsFromZero(all.by_thread["emitter"]));
  for (uint64_t number = seen; number < all.count; ++number) {
    ASSERT_THAT(watch.ReadLine(),
                ::testing::ContainsRegex(fmt::format(R"("number":{}[,}}])", number)));
  }
  EXPECT_THAT(watch.ReadLine(), HasSubstr("no longer recorded"));
}

}  // namespace
}  // namespace tailfin::testing
