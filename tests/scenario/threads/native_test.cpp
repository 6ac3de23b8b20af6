// `tailfin threads` on a native program, and on its recordings. See tangle.cpp.
#include <gmock/gmock.h>
#include <unistd.h>

#include "tests/scenario/threads/listing.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class NativeThreads : public Test {
 protected:
  void SetUp() override {
    if (!MayReadOtherProcesses()) GTEST_SKIP() << "Yama forbids reading another process";
    ASSERT_EQ(program_.ReadLine(), "ready");
    WaitUntil("all are stuck", [&] {
      const Listing listing = Live();
      return listing.deadlocks.size() == 3 && listing.threads.at("bystander").state == "BLOCKED" &&
             listing.threads.contains("busy") && listing.threads.contains("idle") &&
             listing.threads.at("idle").state == "WAITING";
    });
  }

  Listing Live() const { return Listing::Of(sandbox_, {program_.pid_text()}); }

  static void ExpectTheTangle(const Listing& listing) {
    EXPECT_THAT(listing.deadlocks,
                UnorderedElementsAre(UnorderedElementsAre("pay", "refund"),
                                     UnorderedElementsAre("stock", "audit"), ElementsAre("twice")));
    const ListedThread& bystander = listing.threads.at("bystander");
    EXPECT_EQ(bystander.owner, "pay");
    EXPECT_THAT(bystander.waiting_for, StartsWith("pthread_mutex_t@"));
    EXPECT_EQ(bystander.waiting_for, listing.threads.at("refund").waiting_for);
    EXPECT_THAT(bystander.stack, Contains(EndsWith("Transfer")));
    EXPECT_EQ(listing.threads.at("idle").waiting_for, "");
    EXPECT_THAT(listing.threads.at("idle").stack, Contains(EndsWith("Idle")));
  }

  std::string Dump(const std::string& source, const std::string& name) {
    sandbox_.MustRun({"dump", source, "-o", sandbox_.Path(name)});
    return sandbox_.Path(name);
  }

  Sandbox sandbox_;
  Child program_{{BuildPath("programs/tangle")}};
};

TEST_F(NativeThreads, NamesTheCyclesOfARunningAndOfAStoppedProcess) {
  ExpectTheTangle(Live());
  EXPECT_THAT(sandbox_.MustRun({"threads", program_.pid_text()}),
              ContainsRegex("Deadlock\n    \"twice\" .tid [0-9]+. waits for "
                            "pthread_mutex_t@[0-9a-f]+, held by \"twice\" .tid"));
  program_.Stop();
  const Listing stopped = Live();
  ExpectTheTangle(stopped);
  EXPECT_EQ(stopped.threads.at("busy").state, "STOPPED");
  EXPECT_THAT(stopped.threads.at("busy").stack, Contains(EndsWith("Compute")));
}

TEST_F(NativeThreads, CatchesAThreadThatRuns) {
  const Outcome outcome = sandbox_.Tailfin({"threads", program_.pid_text()});
  if (outcome.err.find("perf events are not allowed") != std::string::npos)
    GTEST_SKIP() << "perf events are denied";
  // On a busy machine it may get no processor for a while, and then cannot be caught.
  ListedThread busy;
  WaitUntil("it has a stack", [&] { return !(busy = Live().threads.at("busy")).stack.empty(); });
  EXPECT_EQ(busy.state, "RUNNABLE");
  EXPECT_THAT(busy.stack, Contains(EndsWith("Compute")));
  EXPECT_FALSE(busy.is_truncated);
}

TEST_F(NativeThreads, EachDumpAndSnapshotHasThem) {
  sandbox_.MustRun({"attach", program_.pid_text()});
  const std::string first = Listing::Of(sandbox_, {Dump(program_.pid_text(), "first.tfin")}).time;
  for (const char* name : {"second.tfin", "second.jfr"}) {
    const std::string file = Dump(program_.pid_text(), name);
    const Listing last = Listing::Of(sandbox_, {file});
    ExpectTheTangle(last);
    EXPECT_GT(last.time, first);
    EXPECT_EQ(Listing::Of(sandbox_, {file, "--at", first}).time, first);
  }

  sandbox_.MustRun({"trigger", program_.pid_text(), "rss > 1k", "--before", "0", "--after", "0"});
  WaitUntil("there is a snapshot", [&] {
    return sandbox_.MustRun({"ls", "--json"}).find(R"("complete":true)") != std::string::npos;
  });
  program_.Kill();
  ExpectTheTangle(Listing::Of(sandbox_, {Dump("s1", "snapshot.tfin")}));
}

TEST_F(NativeThreads, ADeadlockFiresItsTriggerOnceAndOutlastsAKill) {
  sandbox_.MustRun(
      {"attach", program_.pid_text(), "--trigger", "deadlock --after 2500ms --cooldown 0"});
  WaitUntil("there is a snapshot", [&] {
    return sandbox_.MustRun({"ls", "--json"}).find(R"("complete":true)") != std::string::npos;
  });
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), HasSubstr(R"("fired":1})"));
  program_.Kill();
  ExpectTheTangle(Listing::Of(sandbox_, {Dump("s1", "snapshot.tfin")}));
  // By the end there is no thread dump, and the samples tell.
  const Listing last = Listing::Of(sandbox_, {Dump(program_.pid_text(), "all.tfin")});
  EXPECT_THAT(last.deadlocks, Contains(UnorderedElementsAre("pay", "refund")));
  EXPECT_EQ(last.threads.at("bystander").owner, "pay");
}

TEST_F(NativeThreads, SaysWhatIsWrongWithTheSource) {
  const std::string pid = program_.pid_text();
  const auto error_of = [&](const Words& arguments, int status) {
    const Outcome outcome = sandbox_.Tailfin(Words{"threads"} + arguments);
    EXPECT_EQ(outcome.status, status) << outcome;
    return outcome.err;
  };
  EXPECT_THAT(error_of({std::to_string(Live().threads.at("pay").id)}, 3),
              HasSubstr("its process, " + pid));
  EXPECT_THAT(error_of({pid, "--at", "now"}, 2), HasSubstr("for a file"));
  program_.Kill();
  EXPECT_THAT(error_of({pid}, 3), HasSubstr("there is no process"));
  sandbox_.MustRun({"run", "--cpu", "off", "-o", sandbox_.Path("ended.tfin"), "--", "true"});
  EXPECT_THAT(error_of({sandbox_.Path("ended.tfin")}, 3), HasSubstr("has no thread dump"));
}

TEST_F(NativeThreads, GivesAnotherUserOnlyTheStates) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can change its user";
  // The other user may be unable to reach the program by its path.
  const Outcome outcome = RunCommand(
      {"sh", "-c",
       R"(exec setpriv --reuid=65534 --regid=65534 --clear-groups /proc/self/fd/3 threads "$1" 3<"$0")",
       BuildPath("bin/tailfin"), program_.pid_text()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, ContainsRegex("\"pay\"  tid [0-9]+  WAITING\n\n"));
  EXPECT_THAT(outcome.err, HasSubstr("may not be traced"));
}

}  // namespace
}  // namespace tailfin::testing
