// What a JVM's recording has of leaks, exceptions and virtual threads. See Troubles.java.
#include "tests/scenario/jvm/jvm_fixture.hpp"
#include "tests/scenario/threads/listing.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kHeld = "programs.Troubles$Audit.HELD";

class JvmTroubles : public JvmTest {
 protected:
  void Begin(const Words& options, const Words& settings = {}) {
    jvm_ = std::make_unique<Child>(Java(options, "Troubles"), sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
    sandbox_.MustRun(Words{"attach", jvm_->pid_text()} + settings);
  }
  void Do(const Words& commands) {
    for (const std::string& command : commands) ASSERT_EQ(jvm_->Ask(command), "done");
  }
  int LeakToDeath() {
    jvm_->WriteLine("leak");
    const int status = jvm_->Finish().status;
    Dump();
    return status;
  }
  std::vector<ViewRow> View(const std::string& name) const {
    return ViewRows(sandbox_, {name, DumpPath()});
  }
  std::string List() const { return sandbox_.MustRun({"ls", "--json"}); }
};

class LeakUnder : public JvmTroubles, public WithParamInterface<std::string> {};

TEST_P(LeakUnder, ADeathHasASuspectWithNoOption) {
  if (JdkVersion() < 11) GTEST_SKIP() << "the JVM cannot sample its heap";
  if (GetParam() == "Z" && JdkVersion() < 17) GTEST_SKIP() << "ZGC is experimental";
  Begin({"-Xmx128m", "-XX:+Use" + GetParam() + "GC"});
  EXPECT_EQ(LeakToDeath(), 1);
  EXPECT_EQ(View("leaks").at(0).at("site"), "programs.Troubles.render");
  EXPECT_THAT(View("holders"), IsEmpty());
  EXPECT_THAT(List(), HasSubstr(R"("reason":"ran out of memory")"));
  EXPECT_THAT(sandbox_.MustRun({"summary", DumpPath()}),
              HasSubstr("exited with 1 after an OutOfMemoryError"));
}

INSTANTIATE_TEST_SUITE_P(, LeakUnder, Values("G1", "Parallel", "Z"),
                         [](const auto& test) { return test.param; });

TEST_F(JvmTroubles, ObjectsAreWatchedOnlyWhileTheHeapIsHigh) {
  if (JdkVersion() < 11) GTEST_SKIP() << "the JVM cannot sample its heap";
  Begin({"-Xmx128m", "-Xmn16m", "-XX:+UseSerialGC"});
  Do({"churn", "collect"});
  EXPECT_THAT(Dump().OfType("jdk.OldObjectSample"), IsEmpty());
  Do({"grow", "collect"});
  EXPECT_THAT(Dump().OfType("jdk.OldObjectSample"), Not(IsEmpty()));
  Do({"release", "collect"});
  WaitUntil("it has stopped", [&] { return Dump().OfType("jdk.OldObjectSample").empty(); });
  sandbox_.MustRun({"set", jvm_->pid_text(), "--leaks", "off"});
  Do({"grow", "collect"});
  EXPECT_THAT(Dump().OfType("jdk.OldObjectSample"), IsEmpty());
  ExpectQuietEnd();
}

TEST_F(JvmTroubles, TheHoldersAreFoundAtTheError) {
  Begin({"-Xmx64m"}, {"--holders"});
  EXPECT_EQ(LeakToDeath(), 1);
  const ViewRow holder = View("holders").at(0);
  EXPECT_THAT(holder, IsSupersetOf({Pair("root", kHeld), Pair("class", "byte[]")}));
  EXPECT_GT(std::stod(holder.at("share")), 0.9);
}

TEST_F(JvmTroubles, ExitOnOutOfMemoryErrorLeavesASnapshotWithTheStack) {
  Begin({"-Xmx64m", "-XX:+ExitOnOutOfMemoryError"});
  EXPECT_EQ(LeakToDeath(), 3);
  EXPECT_THAT(List(), HasSubstr(R"("reason":"ran out of memory")"));
  sandbox_.MustRun({"dump", "s1", "-o", DumpPath()});
  EXPECT_TRUE(Recording::Load(DumpPath())
                  .OfType("jdk.JavaErrorThrow")
                  .at(0)
                  .HasFrame("programs.Troubles.leak"));
}

TEST_F(JvmTroubles, ADumpFindsTheHoldersOnRequestAndFollowsNoSoftReference) {
  Begin({"-Xmx256m", "-Xcheck:jni"});
  Do({"sessions"});
  sandbox_.MustRun({"dump", jvm_->pid_text(), "--holders", "-o", DumpPath()});
  const std::vector<ViewRow> holders = View("holders");
  EXPECT_THAT(holders.at(0),
              IsSupersetOf({Pair("class", "programs.Troubles$Session"), Pair("objects", "20000")}));
  EXPECT_THAT(holders.at(0).at("path"),
              StartsWith("programs.Troubles.REGISTRY > programs.Troubles$Registry.sessions > "
                         "java.util.HashMap.table"));
  EXPECT_NEAR(std::stod(holders.at(0).at("size")), 20'000 * 1080, 1e6);
  EXPECT_THAT(holders, Each(Contains(Pair("root", Not("programs.Troubles.cache")))));
  if (JdkVersion() >= 17) ExpectQuietEnd();
}

TEST_F(JvmTroubles, TriggersWatchTheHeapAndTheCollector) {
  Begin({"-Xmx128m", "-Xmn16m", "-XX:+UseSerialGC"},
        {"--trigger", "heap > 60% --do snapshot,holders --after 0", "--trigger", "heap > 1G",
         "--trigger", "gc > 1h", "--trigger", "gc > 1us --after 0"});
  Do({"churn"});
  WaitUntil("a pause has fired",
            [&] { return Value(List(), HasSubstr(R"("reason":"gc > 1us")")); });
  EXPECT_THAT(List(), Not(HasSubstr(R"("reason":"heap)")));
  Do({"grow", "collect"});
  WaitUntil("the heap has fired", [&] {
    return Value(List(), ContainsRegex(R"("heap > 60%","time":"[^"]*","complete":true)"));
  });
  EXPECT_THAT(List(),
              Not(AnyOf(HasSubstr(R"("reason":"heap > 1G)"), HasSubstr(R"("reason":"gc > 1h)"))));
  sandbox_.MustRun({"dump", "s2", "-o", DumpPath()});
  EXPECT_EQ(View("holders").at(0).at("root"), kHeld);
}

TEST_F(JvmTroubles, ExceptionsAreCountedAndOnRequestSampled) {
  Begin({});
  Do({"throw"});
  Recording recording;
  const auto counted = [&] {
    return (recording = Dump()).OfType("jdk.ExceptionStatistics").back().Number("throwables");
  };
  WaitUntil("all are counted", [&] { return counted() >= 200'000; });
  EXPECT_LT(counted(), 200'100);
  EXPECT_THAT(recording.OfType("jdk.JavaExceptionThrow"), IsEmpty());

  sandbox_.MustRun({"set", jvm_->pid_text(), "--exceptions"});
  Do({"throw"});
  EXPECT_LT(Dump().OfType("jdk.JavaExceptionThrow").size(), 20'000);
  const ViewRow top = View("exceptions").at(0);
  EXPECT_THAT(top, IsSupersetOf({Pair("class", "programs.Troubles$Refused"),
                                 Pair("site", "programs.Troubles.validate")}));
  EXPECT_NEAR(std::stod(top.at("count")), 200'000, 70'000);
  ExpectQuietEnd();
}

TEST_F(JvmTroubles, ParkedVirtualThreadsAreListedOnRequest) {
  if (JdkVersion() < 21) GTEST_SKIP() << "virtual threads need JDK 21";
  if (!MayReadOtherProcesses()) GTEST_SKIP() << "Yama forbids reading another process";
  jvm_ = std::make_unique<Child>(Java({}, "Troubles") + Words{"virtual", "collect"});
  ASSERT_EQ(jvm_->ReadLine(), "ready");
  EXPECT_FALSE(Listing::Of(sandbox_, {jvm_->pid_text()}).threads.contains("locker"));
  const Listing listing = Listing::Of(sandbox_, {jvm_->pid_text(), "--virtual"});
  const ListedThread& locker = listing.threads.at("locker");
  EXPECT_EQ(locker.state, "WAITING");
  EXPECT_EQ(locker.owner, "main");
  EXPECT_THAT(locker.stack, Contains("programs.Troubles.nested").Times(4));
  EXPECT_FALSE(locker.is_truncated);
  EXPECT_EQ(std::ranges::count_if(
                listing.threads,
                [](const auto& entry) {
                  return entry.second.is_virtual && entry.second.state == "TIMED_WAITING" &&
                         Value(entry.second.stack, Contains("java.lang.Thread.sleep"));
                }),
            500);
}

}  // namespace
}  // namespace tailfin::testing
