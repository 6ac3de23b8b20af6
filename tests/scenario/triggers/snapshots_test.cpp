// What a snapshot keeps as chunks rotate.
#include <csignal>
#include <map>

#include "tests/scenario/triggers/shop_test.hpp"

namespace tailfin::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;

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
