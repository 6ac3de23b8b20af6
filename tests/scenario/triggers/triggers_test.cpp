// Conditions, actions and the settings file, in a JVM and a native process.
#include <csignal>

#include "common/process/procfs.hpp"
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
using ::testing::UnorderedElementsAre;

INSTANTIATE_TEST_SUITE_P(, Triggers, ::testing::Values("Java", "Native"),
                         [](const auto& language) { return language.param; });

TEST_P(Triggers, AHangingCallYieldsASnapshotWithItsStackAndWhatCameBefore) {
  Open();
  Set({"--trace", "shop::Shop::work"});
  Arm({"shop::Shop::serve > 200ms", "--after", "1h", "--do", "snapshot,stack"});
  Do({"work 2", "hang"});
  AwaitSnapshots(1);
  EXPECT_EQ(Snapshots()[0].at("reason"), "shop::Shop::serve > 200ms");
  EXPECT_EQ(Snapshots()[0].at("pid"), shop_->pid());

  const Events states = Await("tailfin.ThreadState");
  ASSERT_THAT(states, SizeIs(1));
  EXPECT_EQ(states[0].thread, "hanger");
  EXPECT_TRUE(states[0].HasFrame("shop*Shop*block")) << states[0];
  const Recording hanging = Dump("s1");
  EXPECT_THAT(Calls(hanging),
              ElementsAre("work main", "work main", "serve hanger unfinished", "work hanger"));
  EXPECT_THAT(On("hanger", hanging.OfType("tailfin.Trigger")), SizeIs(1));
  EXPECT_THAT(hanging.OfType("tailfin.ThreadState"), SizeIs(1));

  const json::value slowest =
      json::parse(MustRun({"view", "slowest-calls", Path("dump.tfin"), "--json"})).at(0);
  EXPECT_EQ(slowest.at("outcome"), "unfinished");
  EXPECT_EQ(slowest.at("traceId"), "000000000000000000000000000000a9");

  // It goes on recording, and the late end of the call does not fire again.
  Do({"release"});
  EXPECT_THAT(Calls(Dump("s1")), AllOf(Contains("serve hanger"), SizeIs(4)));
  EXPECT_THAT(Fired(), ElementsAre(Pair("shop::Shop::serve > 200ms", 1)));
}

TEST_P(Triggers, EachConditionOnCallsCountsAsItsOptionsSay) {
  Open();
  const auto arm = [&](const std::string& condition, const Words& options = {"--cooldown", "0"}) {
    Arm(Words{condition, "--do", "stack"} + options);
  };
  arm("shop::Shop::work enters", {"--cooldown", "0", "--skip", "20", "--limit", "3"});
  arm("shop::Shop::work returns", {"--cooldown", "1h"});
  arm("calls(shop::Shop::work) > 9");
  arm("shop::Shop::fail throws");
  arm("shop::Shop::fail returns");
  arm("shop::Shop::work throws");
  arm("shop::Shop::burn > 5ms");
  arm("shop::Shop::pause > 1h");
  Do({"work 21", "fail", "fail", "burn 10", "pause"});
  EXPECT_EQ(Fired().at("shop::Shop::work enters"), 1);
  Do({"work 14"});
  EXPECT_THAT(Fired(),
              UnorderedElementsAre(
                  Pair("shop::Shop::work enters", 3), Pair("shop::Shop::work returns", 1),
                  Pair("calls(shop::Shop::work) > 9", 3), Pair("shop::Shop::fail throws", 2),
                  Pair("shop::Shop::fail returns", 0), Pair("shop::Shop::work throws", 0),
                  Pair("shop::Shop::burn > 5ms", 1), Pair("shop::Shop::pause > 1h", 0)));
  const Events firings = Dump().OfType("tailfin.Trigger");
  EXPECT_THAT(firings, SizeIs(10));
  for (const Event& firing : firings) {
    // The daemon may have seen the slow call first.
    if (firing.fields.at("condition") == "shop::Shop::burn > 5ms") continue;
    EXPECT_TRUE(firing.HasFrame(IsJava() ? "shop.Shop.main" : "main")) << firing;
  }
  EXPECT_THAT(Snapshots(), IsEmpty());

  Arm({"shop::Shop::fail throws", "--remove"});
  EXPECT_THAT(Fired(), AllOf(SizeIs(7), Contains(Pair("shop::Shop::work enters", 3))));
  Arm({"--remove"});
  const Words before = Calls(Dump());
  Do({"work 1"});
  EXPECT_EQ(Calls(Dump()), before);
}

TEST_P(Triggers, CpuAndMemoryListTheThreadsAndTheHeap) {
  Open({}, {"-Xmx256m", "-Xcheck:jni"});
  Do({"hang"});
  const auto stat = ProcessStat::Read(shop_->pid());
  const uint64_t resident = stat ? stat->Field(24) * getpagesize() : 0;
  const std::string memory = fmt::format("rss > {}", resident + (40 << 20));
  Arm({memory, "--do", "heap"});
  Arm({"cpu > 1%", "--do", "threads"});
  Arm({"cpu > 100000%"});
  WaitUntil("the process counts as busy", [&] {
    Do({"burn 40"});
    usleep(100'000);
    return Fired().at("cpu > 1%") != 0;
  });
  const Events hanger = On("hanger", Await("tailfin.ThreadState", "hanger"));
  ASSERT_THAT(hanger, SizeIs(1));
  EXPECT_TRUE(hanger[0].HasFrame("shop*Shop*block")) << hanger[0];
  EXPECT_EQ(hanger[0].fields.at("state"), IsJava() ? "parked" : "sleeping");
  Await("tailfin.ThreadState", "main");

  EXPECT_EQ(Fired().at(memory), 0);
  Do({"grow 64"});
  int64_t in_regions = 0;
  for (const Event& region : Await("tailfin.MemoryRegion")) in_regions += region.Number("resident");
  EXPECT_GT(in_regions, resident + (30 << 20));
  if (IsJava()) {
    std::map<std::string, int64_t> objects;
    WaitUntil("the crates are counted", [&] {
      for (const Event& count : Dump().OfType("jdk.ObjectCount")) {
        objects[count.fields.at("objectClass")] = count.Number("count");
      }
      return objects.contains("shop.Shop$Crate");
    });
    EXPECT_GT(objects["shop.Shop$Crate"], 1000);
    EXPECT_LE(objects["shop.Shop$Crate"], 64 * 1024);
    EXPECT_GT(objects["[B"], objects["shop.Shop$Crate"]);
  }
  EXPECT_EQ(Fired().at("cpu > 100000%"), 0);
  const Outcome end = shop_->Finish();
  EXPECT_EQ(end.out + end.err, "");
}

TEST_P(Triggers, AnEventFires) {
  Open();
  const std::string type = IsJava() ? "jdk.ExecutionSample" : "shop.Order";
  Arm({"event " + type, "--after", "0"});
  Arm({"event shop.Refund"});
  WaitUntil("the event comes", [&] {
    Do({"request 1"});
    return Fired().at("event " + type) != 0;
  });
  AwaitSnapshots(1, true);
  EXPECT_THAT(Dump("s1").OfType(type), Not(IsEmpty()));
  EXPECT_EQ(Fired().at("event shop.Refund"), 0);
  if (IsJava()) return;
  const Event firing = Dump().OfType("tailfin.Trigger").at(0);
  EXPECT_TRUE(firing.HasFrame("main")) << firing;
  EXPECT_FALSE(firing.HasFrame("tailfin::agent::*")) << firing;
}

TEST_P(Triggers, DeathBySignalTakesASnapshotWithTheOpenCalls) {
  Open();
  Set({"--trace", "shop::Shop::serve,shop::Shop::block"});
  Do({"hang"});
  const auto open = ElementsAre("serve hanger unfinished", "block hanger unfinished");
  EXPECT_THAT(Calls(Dump()), open);
  shop_->Stop();
  EXPECT_THAT(Calls(Dump()), open);
  // An older kernel tells the cause only until the parent has asked.
  shop_->Signal(SIGKILL);
  AwaitSnapshots(1, true);
  EXPECT_EQ(Snapshots()[0].at("reason"), "killed by SIGKILL");
  EXPECT_THAT(Calls(Dump("s1")), open);
  EXPECT_THAT(Calls(Dump()), open);
}

TEST_P(Triggers, ASettingsFileFromWindowsArmsThem) {
  Open();
  const std::string file = SaveSettings(
      "\xEF\xBB\xBF# The shop\r\ncpu = \"5 MS\"\r\nvalues = true\r\non_full = 'wait'\r\n"
      "trace = [\"shop::Shop::work\", \"shop::Shop::pause\"]\r\n\r\n"
      "[[trigger]]\r\nwhen = \"shop::Shop::fail throws\"\r\ndo = [\"snapshot\", \"stack\"]\r\n"
      "before = \"1m\"\r\nafter = \"1h\"\r\ncooldown = 0\r\nskip = 1\r\nlimit = 1\r\n\r\n"
      "[[trigger]]\r\nwhen = \"rss > 1T\"\r\n");
  Set({"--cpu", "7ms", "--settings", file});
  EXPECT_THAT(List().at_pointer("/processes/0/settings").as_string().c_str(),
              AllOf(HasSubstr("--cpu 7ms"), HasSubstr("--values on"), HasSubstr("--on-full wait")));
  Do({"work 1", "pause", "fail", "fail", "fail"});
  AwaitSnapshots(1);
  EXPECT_THAT(Fired(), ElementsAre(Pair("rss > 1T", 0), Pair("shop::Shop::fail throws", 1)));
  EXPECT_THAT(Calls(Dump("s1")),
              ElementsAre("work main", "pause main", "fail main", "fail main", "fail main"));

  // A Java class may yet be loaded.
  ExpectRefusal({"trigger", pid_, "shop::Shop::fial throws"}, IsJava() ? 0 : 3,
                IsJava() ? "shop.Shop.fail" : "shop::Shop::fail");
  EXPECT_THAT(Fired(), SizeIs(IsJava() ? 3 : 2));
}

using TriggerUsage = ShopTest;

TEST_F(TriggerUsage, AFaultInTheSettingsFileIsGivenByItsLine) {
  for (const auto& [text, message] : std::initializer_list<std::pair<std::string, std::string>>{
           {"\xEF\xBB\xBF\r\ncpu = 10ms\r\n", "line 2: "},
           {"\ncpu = \"often\"", "line 2: cpu 'often'"},
           {"cpu = \"1ms\"\n\ntracing = \"a\"", "line 3: 'tracing' is not a setting"},
           {"cpu = \"1ms\"\ncpu = \"2ms\"", "give each key once"},
           {"over = 1.5", "line 1: give text in quotes"},
           {"[[trigger]]\nwhen = \"cpu > lots\"", "line 2: when 'cpu > lots'"},
           {"[[trigger]]\nwhen = \"a throws\"\ndo = \"dance\"", "line 3: do 'dance'"},
           {"[[trigger]]\nwhen = \"a throws\"\nbefor = \"1s\"", "line 3: befor"},
           {"\n[[trigger]]\nlimit = 3", "line 2: a trigger needs"},
           {"\xFF\xFE", "UTF-16"}}) {
    ExpectRefusal({"set", "1", "--settings", SaveSettings(text)}, 2, message);
  }
  ExpectRefusal({"set", "1", "--settings", Path("missing.toml")}, 2, "missing.toml");
}

TEST_F(TriggerUsage, AWrongTriggerIsRefusedWithAHint) {
  Open(false);
  ExpectRefusal({"trigger", pid_, "shop::Shop::work hangs"}, 2, "'METHOD > 50ms'");
  ExpectRefusal({"trigger", pid_, "shop::Shop::work > 50"}, 2, "10ms");
  for (const char* size : {"memory > 2G", "memory > 100m", "cache > 100M"}) {
    ExpectRefusal({"trigger", pid_, size}, 2, "'rss > 2G'");
  }
  ExpectRefusal({"trigger", pid_, "Svc.put(int, String) throws"}, 2, "leave out the parameters");
  ExpectRefusal({"set", pid_, "--trace", "Svc.put(int,String,long)"}, 2,
                "leave out the parameters");
  ExpectRefusal({"trigger", pid_, "cpu > 80"}, 2, "80%");
  ExpectRefusal({"trigger", pid_, "cpu > 80%", "--do", "suspend,resume"}, 2, "not both");
  ExpectRefusal({"trigger", pid_, "cpu > 80%", "--limit", "0"}, 2, "whole number");
  ExpectRefusal({"trigger", pid_, "cpu > 80%", "--remove"}, 3, "no such trigger");
  EXPECT_THAT(Fired(), IsEmpty());
}

}  // namespace
}  // namespace tailfin::testing
