// A JVM's threads as they are read from outside, by `tailfin threads` and for their waits. See
// Stuck.java.
#include <regex>
#include <sstream>

#include "tests/scenario/jvm/jvm_fixture.hpp"
#include "tests/scenario/threads/listing.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kBystander = "bystander-with-a-long-name-\u03a9";

// The threads that have Java frames, by their OS ids.
std::map<int64_t, ListedThread> ParseJstack(const std::string& text) {
  const std::regex head("^\".* nid=(\\w+) .*"), state(" +java.lang.Thread.State: (\\w+).*"),
      frame(R"(\tat ([^(]+)\([^:]*(:\d+)?\))");
  std::map<int64_t, ListedThread> threads;
  int64_t id = 0;
  std::istringstream lines(text.substr(0, text.find("\nFound one Java-level")));
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_match(line, match, head)) id = std::stoll(match[1], nullptr, 0);
    if (std::regex_match(line, match, state)) threads[id].state = match[1];
    if (std::regex_match(line, match, frame))
      threads[id].places.push_back(match.str(1) + match.str(2));
  }
  std::erase_if(threads, [](const auto& entry) { return entry.second.places.empty(); });
  return threads;
}

// Before JDK 15, jstack adds a number to the name of a class that the JDK has generated.
Words WithoutSuffixes(Words places) {
  const std::regex suffix("/\\w+");
  for (std::string& place : places) place = std::regex_replace(place, suffix, "");
  return places;
}

class ThreadsOfAJvm : public JvmTest {
 protected:
  void SetUp() override {
    if (!MayReadOtherProcesses()) GTEST_SKIP() << "Yama forbids reading another process";
  }

  void Run(const Words& commands, const Words& options = {}) {
    jvm_ = std::make_unique<Child>(Java(options, "Stuck"), sandbox_.Environment());
    ASSERT_EQ(jvm_->ReadLine(), "ready");
    for (const std::string& command : commands) ASSERT_EQ(jvm_->Ask(command), "done");
  }
  Listing Live() const { return Listing::Of(sandbox_, {jvm_->pid_text()}); }
  // Java's states change just before a thread really waits.
  Listing OnceStuck() const {
    Listing listing;
    WaitUntil("the deadlocks are found", [&] { return (listing = Live()).deadlocks.size() >= 3; });
    return listing;
  }
  bool IsPerfDenied() const {
    return sandbox_.Tailfin({"threads", jvm_->pid_text()})
               .err.find("perf events are not allowed") != std::string::npos;
  }

  static void ExpectDeadlocks(const Listing& listing) {
    EXPECT_THAT(listing.deadlocks,
                ElementsAre(ElementsAre("pay", "refund"), ElementsAre("stock", "audit"),
                            ElementsAre("one", "two", "three")));
    const ListedThread& refund = listing.threads.at("refund");
    EXPECT_EQ(refund.state, "BLOCKED");
    EXPECT_EQ(refund.owner, "pay");
    EXPECT_THAT(Words(refund.stack.begin(), refund.stack.begin() + 2),
                ElementsAre("programs.Stuck.ask", "programs.Stuck.hold"));
    EXPECT_EQ(listing.threads.at(kBystander).owner, "pay");
    EXPECT_EQ(listing.threads.at(kBystander).waiting_for, refund.waiting_for);
    EXPECT_THAT(listing.threads.at("stock").waiting_for,
                StartsWith("java.util.concurrent.locks.ReentrantLock$FairSync@"));
  }
};

class ThreadsUnderOption : public ThreadsOfAJvm,
                           public WithParamInterface<std::pair<std::string, std::string>> {};

TEST_P(ThreadsUnderOption, DeadlocksAreNamedWhetherTheJvmRunsOrIsStopped) {
  const Words options{"-XX:+UnlockExperimentalVMOptions", "-Xshare:off", GetParam().second};
  if (RunCommand(Words{JdkTool("java")} + options + Words{"-version"}).status != 0) {
    GTEST_SKIP() << "this JDK lacks the collector";
  }
  Run({"deadlocks"}, options);
  ExpectDeadlocks(OnceStuck());
  // The objects move.
  ASSERT_EQ(jvm_->Ask("collect"), "done");
  ExpectDeadlocks(Live());
  jvm_->Stop();
  ExpectDeadlocks(Live());
}

INSTANTIATE_TEST_SUITE_P(, ThreadsUnderOption,
                         Values(std::pair("G1", "-XX:+UseG1GC"),
                                std::pair("Serial", "-XX:+UseSerialGC"),
                                std::pair("Z", "-XX:+UseZGC"),
                                std::pair("Shenandoah", "-XX:+UseShenandoahGC"),
                                std::pair("WidePointers", "-XX:-UseCompressedOops"),
                                std::pair("WideClasses", "-XX:-UseCompressedClassPointers")),
                         [](const auto& test) { return test.param.first; });

TEST_F(ThreadsOfAJvm, ACycleWithATimeLimitHasOwnersAndIsNoDeadlock) {
  Run({"patient"});
  Listing listing;
  WaitUntil("both wait", [&] {
    listing = Live();
    return !listing.threads.at("patient").owner.empty() &&
           !listing.threads.at("firm").owner.empty();
  });
  EXPECT_EQ(listing.threads.at("patient").owner, "firm");
  EXPECT_EQ(listing.threads.at("firm").owner, "patient");
  EXPECT_THAT(listing.deadlocks, IsEmpty());
}

TEST_F(ThreadsOfAJvm, StacksAndStatesAreThoseOfJstack) {
  Run({"waiters", "deadlocks"},
      JdkVersion() >= 25 ? Words{"-Xbatch", "-XX:+UseCompactObjectHeaders"} : Words{"-Xbatch"});
  ExpectDeadlocks(OnceStuck());
  const Outcome jstack = RunCommand({JdkTool("jstack"), jvm_->pid_text()});
  std::map<int64_t, ListedThread> theirs = ParseJstack(jstack.out);
  ASSERT_THAT(theirs, SizeIs(Gt(13))) << jstack;
  for (const auto& [name, ours] : Live().threads) {
    const auto same = theirs.extract(ours.id);
    if (!same) continue;
    EXPECT_EQ(WithoutSuffixes(ours.places), WithoutSuffixes(same.mapped().places)) << name;
    EXPECT_EQ(ours.state, same.mapped().state) << name;
    EXPECT_FALSE(ours.is_truncated) << name;
  }
  EXPECT_THAT(theirs, IsEmpty());
}

TEST_F(ThreadsOfAJvm, ShowsWhoKeepsTheJvmFromASafepoint) {
  Run({"stall"},
      {"-XX:+UseSerialGC", "-XX:-UseCountedLoopSafepoints", "-XX:-TieredCompilation", "-Xbatch"});
  if (IsPerfDenied()) GTEST_SKIP() << "perf events are denied";
  const auto is_spinning = [&] {
    const ListedThread spinner = Live().threads["spinner"];
    return !spinner.stack.empty() && spinner.stack[0] == "programs.Stuck.spin";
  };
  WaitUntil("it spins", is_spinning);
  jvm_->WriteLine("collect-later");
  WaitUntil("the VM waits for it", [&] {
    return Value(Live().threads.at("VM Thread").stack,
                 Contains(HasSubstr("SafepointSynchronize::")));
  });
  for (const bool stops : {false, true}) {
    if (stops) jvm_->Stop();
    // On a busy machine it may get no processor for a while, and then cannot be caught.
    ListedThread spinner;
    WaitUntil("it has a stack",
              [&] { return !(spinner = Live().threads.at("spinner")).stack.empty(); });
    EXPECT_EQ(spinner.stack.front(), "programs.Stuck.spin");
    EXPECT_EQ(spinner.stack.back(), "java.lang.Thread.run");
    EXPECT_EQ(spinner.state, "RUNNABLE");
  }
}

TEST_F(ThreadsOfAJvm, FindsTheFramesOfAStoppedInterpreter) {
  Run({"stall"}, {"-Xint"});
  WaitUntil("it is stopped in its loop", [&] {
    jvm_->Signal(SIGCONT);
    jvm_->Stop();
    return Value(Live().threads["spinner"].stack, Contains("programs.Stuck.spin"));
  });
  Words stack = Live().threads.at("spinner").stack;
  std::erase(stack, "java.lang.Thread.runWith");
  EXPECT_THAT(stack, ElementsAre("programs.Stuck.spin", HasSubstr("lambda$stall"), EndsWith(".run"),
                                 "programs.Stuck.runJob", HasSubstr("lambda$start"),
                                 EndsWith(".run"), "java.lang.Thread.run"));
}

TEST_F(ThreadsOfAJvm, APinnedVirtualThreadHasItsNameAndAllItsFrames) {
  if (JdkVersion() < 21) GTEST_SKIP() << "virtual threads need JDK 21";
  Run({"pinned"});
  ListedThread thread;
  WaitUntil("it waits", [&] { return (thread = Live().threads["virtual"]).state == "WAITING"; });
  EXPECT_TRUE(thread.is_virtual);
  EXPECT_FALSE(thread.is_truncated);
  EXPECT_THAT(thread.stack, Contains("programs.Stuck$Pinning.<clinit>"));
  EXPECT_THAT(thread.stack, Contains("programs.Stuck.nested").Times(51));
  Attach();
  WaitUntil("its wait is recorded", [&] {
    return !Where(Dump().OfType("tailfin.WallSample"), "pinned", "virtual").empty();
  });
  EXPECT_THAT(ViewRows(sandbox_, {"waits", DumpPath()}),
              Contains(Contains(Pair("kind", "pinned"))));
}

TEST_F(ThreadsOfAJvm, InventsNoFrameWhileCodeComesAndGoes) {
  Run({"churn"}, {"-XX:CompileThresholdScaling=0.1", "-XX:+IgnoreUnrecognizedVMOptions"});
  // From the root. Beside the chain of links, the loop loads classes and collects.
  const std::regex possible(
      R"((java.lang.Thread.run(With)? )+\S+\.run \S+lambda\$start\S+ programs.Stuck.runJob \S+\.run )"
      R"(\S+lambda\$churn\S+ (programs.Stuck.drive (programs.Stuck\$Link.applyAsInt ){0,3})"
      R"((java.util.concurrent.locks.LockSupport.parkNanos (\S+ ){0,3}|java.lang.ClassLoader.loadClass .*)?|)"
      R"((programs.Stuck\$1Loader.<init> )?(java\.(?!.*(applyAsInt|drive)).*)?))");
  int in_the_chain = 0;
  const int dumps = Scale("TAILFIN_TEST_THREAD_DUMPS", 40);
  WaitUntil("it has begun",
            [&] { return Value(Live().threads["churner"].stack, Contains(EndsWith("drive"))); });
  for (int dump = 0; dump < dumps; ++dump) {
    const ListedThread thread = Live().threads.at("churner");
    std::string path;
    for (const std::string& frame : thread.stack) path.insert(0, frame + ' ');
    if (path.empty()) continue;  // It ran, and was not caught.
    EXPECT_TRUE(std::regex_match(path, possible)) << path;
    in_the_chain += path.find("drive") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(in_the_chain, 0);
  RecordProperty("stacks in the chain", in_the_chain);
  EXPECT_EQ(jvm_->Finish().status, 0);
}

TEST_F(ThreadsOfAJvm, ADumpOfAStoppedJvmHasThem) {
  Run({"deadlocks"});
  OnceStuck();
  Attach();
  jvm_->Stop();
  Dump();
  ExpectDeadlocks(Listing::Of(sandbox_, {DumpPath()}));
  ExpectDeadlocks(Listing::Of(sandbox_, {Convert(".jfr")}));
  EXPECT_THAT(Jfr({"print", "--events", "tailfin.ThreadDump", sandbox_.Path("dump.jfr")}),
              HasSubstr("programs.Stuck.hold(Object, Object, CountDownLatch)"));
}

// Where the daemon may not read the JVM, as under Yama, the agent walks the threads.
class JavaWaits : public ThreadsOfAJvm, public WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "Unreadable") return ThreadsOfAJvm::SetUp();
    daemon_.emplace(Words{BuildPath("programs/waiter"), "unread", BuildPath("bin/tailfind")},
                    sandbox_.Environment());
    WaitUntil("the daemon listens", [&] {
      return sandbox_.Tailfin({"daemon", "status"}).status == 0;
    });
  }
  void AttachWith(const Words& options) {
    const Outcome attached =
        sandbox_.Tailfin(Words{"attach", jvm_->pid_text()} + options +
                         (GetParam() == "Outside" ? Words{"--outside", "--cpu", "off"} : Words{}));
    ASSERT_EQ(attached.status, 0) << attached;
  }

  std::optional<Child> daemon_;
};

TEST_P(JavaWaits, AreWithinATenthOfWhatTheProgramMeasures) {
  Run({});
  AttachWith({"--wall", "10ms"});
  std::istringstream truths(jvm_->Ask("serve"));
  const Events samples = Dump().OfType("tailfin.WallSample");
  const std::vector<ViewRow> waits = ViewRows(sandbox_, {"waits", DumpPath()});
  for (const auto& [method, reason] : {std::pair("programs.Stuck.borrow", "condition"),
                                       {"programs.Stuck.callBank", "socket"},
                                       {"programs.Stuck.nap", "sleep"}}) {
    double truth = 0, sum = 0;
    truths >> truth;
    for (const Event& sample : samples) {
      if (!sample.HasFrame(method)) continue;
      sum += static_cast<double>(sample.Number("wallTime"));
      EXPECT_THAT(sample.thread, StartsWith("http-worker-of-a-pool-"));
      EXPECT_EQ(sample.stack.back(), "java.lang.Thread.run");
    }
    EXPECT_NEAR(sum / truth, 1, 0.1) << method;
    EXPECT_THAT(waits, Contains(IsSupersetOf({Pair("site", method), Pair("reason", reason)})));
  }
  EXPECT_THAT(waits, Each(Not(Contains(Pair("site", HasSubstr("Reference"))))))
      << "that thread is idle";
  EXPECT_EQ(ViewRows(sandbox_, {"pools", DumpPath()}).at(0).at("pool"), "http-worker-of-a-pool-*");
}

TEST_P(JavaWaits, ByDefaultALockHasItsWaitersAndItsOwner) {
  Run({"deadlocks"});
  AttachWith({});
  std::map<std::string, Event> last;
  WaitUntil("all are found waiting", [&] {
    for (const Event& sample : Where(Dump().OfType("tailfin.WallSample"), "reason", "lock"))
      last[sample.thread] = sample;
    return last.contains("refund") && last.contains("stock") &&
           (GetParam() == "Unreadable" || !last["refund"].fields["owner"].empty());
  });
  EXPECT_TRUE(last["refund"].HasFrame("programs.Stuck.hold"));
  EXPECT_THAT(Listing::Of(sandbox_, {DumpPath()}).threads.at("stock").stack,
              Contains("programs.Stuck.hold"));
  if (GetParam() == "Unreadable") return;
  EXPECT_EQ(last["refund"].fields["owner"], "pay");
  EXPECT_EQ(last["stock"].fields["owner"], "audit");
  EXPECT_THAT(last["stock"].fields["waitingFor"], HasSubstr("ReentrantLock$FairSync@"));
}

INSTANTIATE_TEST_SUITE_P(, JavaWaits, Values("Agent", "Outside", "Unreadable"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tailfin::testing
