// Choosing threads, and the request context.
#include <set>

#include "tests/scenario/triggers/shop_test.hpp"

namespace tailfin::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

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
  for (const Words& output : {Words{"-o", Path("run.tfin")}, Words{}}) {
    const auto warning = [&](const std::string& pattern) {
      return Tailfin(Words{"run", "--threads", pattern} + output +
                     Words{"--", "sh", "-c", "$0 spin:100; true", BuildPath("programs/host")})
          .err;
    };
    EXPECT_THAT(warning("host"), Not(HasSubstr("matches no thread")));
    EXPECT_THAT(warning("hots"), HasSubstr("'hots' matches no thread"));
  }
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
      // The kernel counts this time for the thread, so no request can be named for it.
      if (event.type == "tailfin.RunnableSample") continue;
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

using ThreadList = ShopTest;

TEST_F(ThreadList, AQuietJavaThreadKeepsItsName) {
  Open(true, {"--rotate", "10ms"});
  Set({"--trace", "Shop.work", "--threads", "main", "--wall", "5ms"});
  const model::Nanos since = model::Now();
  Do({"work 1"});
  const size_t chunks = Dump().chunks.size();
  WaitUntil("several chunks have passed", [&] { return Dump().chunks.size() > chunks + 5; });
  EXPECT_EQ(StateOf("main"), "recording 0");
  Events waits = Dump().OfType("tailfin.WallSample");
  std::erase_if(waits, [&](const Event& wait) { return wait.start < since; });
  EXPECT_THAT(waits, AllOf(Not(IsEmpty()), On("main", waits)));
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

}  // namespace
}  // namespace tailfin::testing
