// Triggers, snapshots, per-thread control and the request context, in a JVM and a native process.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <boost/json/parse.hpp>
#include <csignal>
#include <filesystem>
#include <set>

#include "format/base/procfs.hpp"
#include "tests/scenario/triggers/shop.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pair;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

using Events = std::vector<Event>;

// "METHOD THREAD" for each call, in order of start, with " unfinished" where that holds.
Words Calls(const Recording& recording) {
  Events calls = recording.OfType("jdk.MethodTrace");
  std::ranges::sort(calls, {}, &Event::start);
  Words words;
  for (const Event& call : calls) {
    const std::string& method = call.fields.at("method");
    words.push_back(method.substr(method.find_last_of(".:") + 1) + ' ' + call.thread +
                    (call.Number("unfinished") != 0 ? " unfinished" : ""));
  }
  return words;
}

Events On(const std::string& thread, Events events) {
  std::erase_if(events, [&](const Event& event) { return event.thread != thread; });
  return events;
}

class ShopTest : public ::testing::Test, public Sandbox {
 protected:
  void Open(bool is_java, const Words& daemon_options = {}, const Words& java_options = {}) {
    MustRun(Words{"daemon", "start"} + daemon_options);
    shop_ = StartShop(*this, is_java, java_options);
    pid_ = shop_->pid_text();
  }

  void Do(const Words& commands) {
    for (const std::string& command : commands) {
      ASSERT_EQ(shop_->Ask(command.find(' ') == command.npos ? command + " 0" : command), "done");
    }
  }
  void Set(const Words& settings) { MustRun(Words{"set", pid_} + settings); }
  void Arm(const Words& trigger) { MustRun(Words{"trigger", pid_} + trigger); }

  json::value List(const Words& options = {}) {
    return json::parse(MustRun(Words{"ls", "--json"} + options));
  }
  json::array Snapshots() { return List().at("snapshots").as_array(); }
  void AwaitSnapshots(size_t count, bool complete = false) {
    WaitUntil("there is a snapshot", [&] {
      const json::array all = Snapshots();
      return all.size() >= count && (!complete || all[count - 1].at("complete").as_bool());
    });
  }
  // By condition.
  std::map<std::string, int64_t> Fired() {
    std::map<std::string, int64_t> counts;
    const json::value list = List();
    for (const json::value& trigger : list.at_pointer("/processes/0/triggers").as_array()) {
      const std::string text(trigger.at("trigger").as_string());
      counts[text.substr(0, text.find(" --"))] = trigger.at("fired").as_int64();
    }
    return counts;
  }
  // "STATE OPEN_CALLS"
  std::string StateOf(const std::string& name) {
    const json::value list = List({"--threads"});
    for (const json::value& thread : list.at_pointer("/processes/0/threads").as_array()) {
      if (thread.at("name").as_string() != name) continue;
      return fmt::format("{} {}", thread.at("state").as_string().c_str(),
                         thread.at("openCalls").as_int64());
    }
    return "not listed";
  }

  Recording Dump(const std::string& snapshot = "") {
    MustRun({"dump", snapshot.empty() ? pid_ : snapshot, "-o", Path("dump.tfin")});
    MustRun({"verify", Path("dump.tfin")});
    return Recording::Load(Path("dump.tfin"));
  }
  Events Await(const std::string& type, const std::string& thread = "") {
    Events events;
    WaitUntil(type + " is recorded", [&] {
      events = Dump().OfType(type);
      return !(thread.empty() ? events : On(thread, events)).empty();
    });
    return events;
  }

  std::string SaveSettings(const std::string& text) {
    ReplaceFile(Path("settings.toml"), text);
    return Path("settings.toml");
  }

  void ExpectRefusal(const Words& command, int status, const std::string& message) {
    const Outcome outcome = Tailfin(command);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }

  std::unique_ptr<Child> shop_;
  std::string pid_;
};

class Triggers : public ShopTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static bool IsJava() { return GetParam() == "Java"; }
  void Open(const Words& daemon_options = {}, const Words& java_options = {}) {
    ShopTest::Open(IsJava(), daemon_options, java_options);
  }
};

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

TEST_P(Triggers, AThreadPatternThatFitsNothingIsToldOnce) {
  Open();
  const auto warning = [&](const Words& settings) {
    return Tailfin(Words{"set", pid_} + settings).err;
  };
  EXPECT_THAT(warning({"--threads", "hanger"}), HasSubstr("'hanger' matches no thread"));
  EXPECT_THAT(warning({"--cpu", "20ms"}), Not(HasSubstr("matches no thread")));
  Do({"hang"});
  for (const char* pattern : {"main", "hanger", "off"}) {
    EXPECT_THAT(warning({"--threads", pattern}), Not(HasSubstr("matches no thread"))) << pattern;
  }
}

TEST_F(ShopTest, RunJudgesAThreadPatternByAllItsProcesses) {
  const auto warning = [&](const std::string& pattern) {
    return Tailfin({"run", "--threads", pattern, "-o", Path("run.tfin"), "--", "sh", "-c",
                    "head -c 100M /dev/zero | cksum -a sha512"})
        .err;
  };
  EXPECT_THAT(warning("cksum"), Not(HasSubstr("matches no thread")));
  EXPECT_THAT(warning("chksum"), HasSubstr("'chksum' matches no thread"));
}

TEST_P(Triggers, ThreadsAreSwitchedWhileTheyRunAndListed) {
  Open();
  Set({"--trace", "shop::Shop::work", "--threads", "h*"});
  Do({"work 1", "aside 1"});
  EXPECT_EQ(StateOf("main"), "unselected 0");

  Set({"--threads", "off", "--within", "shop::Shop::serve"});
  Do({"work 1", "request 1", "hang"});
  EXPECT_EQ(StateOf("main"), "outside 0");
  EXPECT_EQ(StateOf("hanger"), "recording 1");
  Do({"release"});

  Set({"--within", "off"});
  Arm({"shop::Shop::pause enters", "--do", "suspend"});
  Arm({"shop::Shop::proceed returns", "--do", "resume"});
  Do({"pause", "work 5", "aside 1"});
  EXPECT_EQ(StateOf("main"), "suspended 0");
  Do({"proceed", "work 1"});
  EXPECT_EQ(StateOf("main"), "recording 0");
  EXPECT_THAT(Calls(Dump()),
              ElementsAre("work helper", "work main", "work hanger", "work helper", "work main"));
}

TEST_P(Triggers, SamplesFollowTheThreadSwitchesAndCarryTheRequest) {
  Open();
  Set({"--cpu", "1ms", "--within", "shop::Shop::serve", "--trace", "shop::Shop::work"});
  Set({"--wall", "5ms"});
  const model::Nanos since = model::Now();
  Do({"hang"});
  std::set<std::string> seen;
  WaitUntil("each request has samples", [&] {
    Do({"request 1", "burn 30", "request 2"});
    for (Event& event : Dump().events) {
      if (event.start < since || !event.type.ends_with("Sample")) continue;
      // A request may also wait, as for a page of its program.
      if (event.thread == "main" && event.type == "tailfin.WallSample" &&
          !event.fields["spanId"].empty()) {
        continue;
      }
      if (event.thread == "hanger" && event.type == "jdk.ExecutionSample") continue;
      seen.insert(event.type + ' ' + event.thread + ' ' + event.fields["spanId"]);
    }
    return seen.size() >= 3;
  });
  EXPECT_THAT(seen, ElementsAre("jdk.ExecutionSample main 0000000000000001",
                                "jdk.ExecutionSample main 0000000000000002",
                                "tailfin.WallSample hanger 0000000000000009"));

  MustRun({"convert", Path("dump.tfin"), "--trace-id", "A2", "-o", Path("one.tfin")});
  std::set<std::string> types;
  for (Event& event : Recording::Load(Path("one.tfin")).events) {
    EXPECT_EQ(event.fields["traceId"], "000000000000000000000000000000a2") << event;
    types.insert(event.type);
  }
  EXPECT_THAT(types, AllOf(Contains("jdk.MethodTrace"), Contains("jdk.ExecutionSample")));
  EXPECT_EQ(types.contains("shop.Order"), !IsJava());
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

struct Footprint {
  int64_t kibibytes;
  int64_t descriptors;  // Of all its threads, since the agent's has a table of its own.
};

Footprint FootprintOf(int64_t pid) {
  const std::string status = ReadWholeFile(fmt::format("/proc/{}/status", pid)).value_or("");
  Footprint footprint{std::stoll(status.substr(status.find("RssAnon:") + 8)), 0};
  for (const pid_t id : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const auto open = std::ssize(ListNumbers(fmt::format("/proc/{}/task/{}/fd", pid, id)));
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

using ThreadList = ShopTest;

TEST_F(ThreadList, AQuietJavaThreadKeepsItsName) {
  Open(true, {"--rotate", "10ms"});
  Set({"--trace", "Shop.work", "--threads", "main", "--wall", "5ms"});
  Do({"work 1"});
  const size_t chunks = Dump().chunks.size();
  WaitUntil("several chunks have passed", [&] { return Dump().chunks.size() > chunks + 5; });
  EXPECT_EQ(StateOf("main"), "recording 0");
  const Events waits = Dump().OfType("tailfin.WallSample");
  EXPECT_THAT(waits, AllOf(Not(IsEmpty()), On("main", waits)));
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

using RequestContext = ShopTest;

TEST_F(RequestContext, IsSetFromC) {
  Open(false);
  Do({"c_request 255"});
  Words requests;
  for (Event& event : Dump().OfType("c.Served")) {
    requests.push_back(event.fields["traceId"] + event.fields["spanId"]);
  }
  EXPECT_THAT(requests, UnorderedElementsAre("",
                                             "0000000000000000000000000000000c"
                                             "00000000000000ff"));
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
  ExpectRefusal({"trigger", pid_, "memory > 2G"}, 2, "'rss > 2G'");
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
