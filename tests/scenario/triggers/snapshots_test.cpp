// What a snapshot keeps as chunks rotate, and that rotation keeps nothing else.
#include <csignal>
#include <filesystem>
#include <map>

#include "common/process/procfs.hpp"
#include "tests/scenario/triggers/shop_test.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

struct Footprint {
  int64_t kibibytes;
  int64_t descriptors;  // Of all its threads, since the agent's has a table of its own.
};

// The daemon opens a library a second time whenever a sample first hits it, which is no leak.
int64_t CountDescriptors(const std::string& folder) {
  std::map<std::string, int> times_open;
  int64_t count = 0;
  for (const auto number : ListNumbers(folder)) {
    std::error_code closed;
    const std::string file = fs::read_symlink(fmt::format("{}/{}", folder, number), closed);
    const bool is_library = file.find(".so") != std::string::npos;
    if (!closed && (++times_open[file] != 2 || !is_library)) ++count;
  }
  return count;
}

Footprint FootprintOf(int64_t pid) {
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value_or("");
  Footprint footprint{std::stoll(status.substr(status.find("RssAnon:") + 8)), 0};
  for (const pid_t id : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const int64_t open = CountDescriptors(fmt::format("/proc/{}/task/{}/fd", pid, id));
    const auto stat = ProcessStat::Read(static_cast<pid_t>(pid), id);
    if (id == pid || (stat && stat->name() == "tailfin")) footprint.descriptors += open;
  }
  return footprint;
}

// Each rotation brings 200 kB of new stacks, 30 MB in all, while the JIT may take a few.
// TAILFIN_TEST_ROTATIONS=10000 shows smaller leaks.
TEST_P(Triggers, MemoryAndDescriptorsLevelOffOverManyRotations) {
  Open({"--rotate", "10ms", "--keep", "1s"}, {"-Xms16m", "-Xmx16m", "-XX:+AlwaysPreTouch"});
  Set({"--trace", "shop::Shop::work", "--callers"});
  const json::value status = json::parse(MustRun({"daemon", "status", "--json"}));
  const auto newest_chunk = [&] {
    std::string newest;
    for (const auto& entry :
         fs::recursive_directory_iterator(status.at("repository").as_string().c_str())) {
      if (entry.path().extension() == ".tfin") newest = std::max(newest, entry.path().string());
    }
    return newest;
  };
  const auto rotate = [&](int times) {
    while (times-- > 0) {
      const std::string earlier = newest_chunk();
      Do({"wander 250"});
      WaitUntil("a chunk begins", [&] {
        Do({"work 1"});
        return newest_chunk() > earlier;
      });
    }
  };
  const auto metaspace = [&] { return IsJava() ? std::stoll(shop_->Ask("metaspace 0")) : 0; };
  const int rotations = Scale("TAILFIN_TEST_ROTATIONS", 200);
  metaspace();
  rotate(rotations / 4);
  const int64_t early_metaspace = metaspace();
  const std::map<int64_t, Footprint> early{
      {shop_->pid(), FootprintOf(shop_->pid())},
      {status.at("pid").as_int64(), FootprintOf(status.at("pid").as_int64())}};
  rotate(rotations - rotations / 4);
  EXPECT_LT(metaspace(), early_metaspace + (256 << 10));
  for (const auto& [pid, before] : early) {
    const Footprint after = FootprintOf(pid);
    const std::string figures = fmt::format("{} to {} KiB, {} to {} descriptors", before.kibibytes,
                                            after.kibibytes, before.descriptors, after.descriptors);
    RecordProperty(pid == shop_->pid() ? "target" : "daemon", figures);
    EXPECT_LT(after.kibibytes, before.kibibytes + 10'000) << figures;
    EXPECT_LE(after.descriptors, before.descriptors + 4) << figures;
  }
  RecordProperty("metaspace", fmt::format("{} to {} bytes", early_metaspace, metaspace()));
  EXPECT_EQ(List().at_pointer("/processes/0/dropped"), 0);
}

using Snapshot = ShopTest;

TEST_F(Snapshot, KeepsItsWindowAndOutlivesRetentionAndTheDaemon) {
  Open(false, {"--rotate", "50ms"});
  Set({"--trace", "shop::Shop::work,shop::Shop::pause,shop::Shop::proceed"});
  Arm({"shop::Shop::fail throws", "--before", "100ms", "--after", "100ms"});
  Arm({"shop::Shop::f* throws", "--before", "1h", "--after", "0"});
  Do({"pause"});
  const model::Nanos paused = model::Now();
  WaitUntil("that is long ago", [&] { return model::Now() > paused + 110 * model::kMillisecond; });
  Do({"fail"});
  AwaitSnapshots(2, true);
  AwaitSnapshots(1, true);
  Do({"proceed"});

  MustRun({"daemon", "start", "--keep", "1s"});
  WaitUntil("the calls have expired", [&] {
    Do({"work 1"});
    return Calls(Dump()).at(0) == "work main";
  });
  shop_->Finish();
  MustRun({"daemon", "stop"});
  std::map<std::string, Words> calls;
  for (const json::value& snapshot : Snapshots()) {
    calls[snapshot.at("reason").as_string().c_str()] =
        Calls(Dump(snapshot.at("id").as_string().c_str()));
  }
  EXPECT_THAT(calls,
              ElementsAre(Pair("shop::Shop::f* throws", ElementsAre("pause main", "fail main")),
                          Pair("shop::Shop::fail throws", ElementsAre("fail main"))));

  MustRun({"rm", "s1"});
  EXPECT_THAT(MustRun({"ls"}), AllOf(HasSubstr("s2"), Not(HasSubstr("s1"))));
  ExpectRefusal({"dump", "s1", "-o", Path("gone.tfin")}, 3, "there is no snapshot s1");
}

TEST_F(Snapshot, IsTakenOnACrashAndNotOnAnOrdinaryEnd) {
  Open(false);
  shop_->Signal(SIGTERM);
  WaitUntil("it has ended", [&] { return List().at_pointer("/processes/0/state") == "exited"; });
  Open(false);
  shop_->Signal(SIGABRT);
  AwaitSnapshots(1, true);
  ASSERT_THAT(Snapshots(), SizeIs(1));
  EXPECT_EQ(Snapshots()[0].at("reason"), "killed by SIGABRT");
  EXPECT_THAT(Dump("s1").OfType("tailfin.FatalSignal"), SizeIs(1));
}

TEST_F(Snapshot, ATriggerKeepsItsCountsWhenTheDaemonIsReplaced) {
  Open(false);
  Arm({"shop::Shop::fail throws", "--cooldown", "0", "--limit", "2", "--after", "0"});
  Do({"fail"});
  AwaitSnapshots(1, true);
  MustRun({"daemon", "stop"});
  Do({"fail", "fail"});
  AwaitSnapshots(2, true);
  EXPECT_THAT(Fired(), ElementsAre(Pair("shop::Shop::fail throws", 2)));
  EXPECT_THAT(Calls(Dump("s2")), Contains("fail main"));
}

TEST_F(Snapshot, NeedsNoAgentForConditionsOnTheWholeProcess) {
  const Child plain({"cat"});
  pid_ = plain.pid_text();
  MustRun({"attach", pid_, "--outside", "--cpu", "off"});
  ExpectRefusal({"trigger", pid_, "read > 1s"}, 3, "sampled from outside");
  Arm({"rss > 1k", "--do", "snapshot,heap"});
  AwaitSnapshots(1);
  EXPECT_THAT(Dump("s1").OfType("tailfin.MemoryRegion"), Not(IsEmpty()));
  EXPECT_THAT(Fired(), ElementsAre(Pair("rss > 1k", 1)));
}

}  // namespace
}  // namespace tailfin::testing
