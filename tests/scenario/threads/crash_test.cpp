// A crash has its signal, its message and every thread, at each level of the agent. See
// crasher.cpp.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/scenario/threads/listing.hpp"
#include "tests/support/events.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class WholeCrash : public TestWithParam<std::pair<std::string, Words>> {
 protected:
  Event Crash(const std::string& how, int signal) {
    const Words command{"sh", "-c", R"(ulimit -c 0; exec "$0" "$1")", BuildPath("programs/crasher"),
                        how};
    const Outcome plain = RunCommand(command);
    const Outcome recorded =
        sandbox_.Tailfin(Words{"run"} + GetParam().second + Words{"--"} + command);
    EXPECT_EQ(plain.status, 128 + signal);
    EXPECT_EQ(recorded.status, plain.status);
    EXPECT_THAT(recorded.err, StartsWith(plain.err));
    sandbox_.MustRun({"dump", "--all", "-o", dump_});
    return Recording::Load(dump_).OfType("tailfin.FatalSignal").back();
  }

  Sandbox sandbox_;
  const std::string dump_ = sandbox_.Path("dump.tfin");
};

TEST_P(WholeCrash, HasEveryThreadAndShowsInSummaryAndLs) {
  Crash("throw", SIGABRT);
  const Listing listing = Listing::Of(sandbox_, {dump_});
  EXPECT_THAT(listing.threads, SizeIs(4));
  EXPECT_EQ(listing.threads.at("crasher").state, "CRASHED");
  EXPECT_EQ(listing.threads.at("busy").state, "RUNNABLE");
  for (const auto& [name, frame] : {std::pair("orders", "await_order"), {"locker", "take_lock"}}) {
    EXPECT_THAT(listing.threads.at(name).stack, Contains(frame));
    EXPECT_FALSE(listing.threads.at(name).is_truncated) << name;
  }
  EXPECT_THAT(sandbox_.MustRun({"summary", dump_}),
              HasSubstr("killed by SIGABRT: uncaught std::out_of_range: no account 7"));
  EXPECT_THAT(sandbox_.MustRun({"summary", dump_, "--json"}), HasSubstr(R"("signal":"SIGABRT")"));
  EXPECT_THAT(sandbox_.MustRun({"ls"}), ContainsRegex("exited.*killed by SIGABRT"));
  sandbox_.MustRun({"daemon", "stop"});
  EXPECT_THAT(sandbox_.MustRun({"ls", "--json"}), HasSubstr(R"("ending":"killed by SIGABRT")"));
}

TEST_P(WholeCrash, AnAbortHasItsMessage) {
  EXPECT_THAT(Crash("own", SIGABRT).fields["message"],
              EndsWith("OwnError: the ledger is out of balance"));
  EXPECT_EQ(Crash("again", SIGABRT).fields["message"], "uncaught std::runtime_error: passed on");
  EXPECT_EQ(Crash("number", SIGABRT).fields["message"], "uncaught int");
  EXPECT_THAT(Crash("assert", SIGABRT).fields["message"],
              EndsWith(R"(Assertion `how != "assert"' failed.)"));
  EXPECT_EQ(Crash("plain", SIGABRT).fields["message"], "");
}

TEST_P(WholeCrash, ATrapAndBothEndsOfAnOverflow) {
  EXPECT_EQ(Crash("trap", SIGTRAP).stack.at(0), "main");
  const Event overflow = Crash("overflow", SIGSEGV);
  EXPECT_EQ(overflow.stack.at(0), "recurse");
  EXPECT_THAT(overflow.stack, IsSupersetOf({"[frames left out]", "begin_recursion", "main"}));
  EXPECT_FALSE(overflow.truncated);
}

INSTANTIATE_TEST_SUITE_P(, WholeCrash,
                         Values(std::pair("Passive", Words{"--cpu", "off"}),
                                std::pair("Full", Words{"--lock", "1s"})),
                         [](const auto& test) { return test.param.first; });

}  // namespace
}  // namespace tailfin::testing
