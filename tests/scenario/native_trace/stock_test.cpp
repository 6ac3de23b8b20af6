// Traces Debian's own builds of real programs.
#include "tests/scenario/native_trace/traced.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

TEST(StockTrace, RedisCountsWhatItsClientsSent) {
  if (!MayAttach()) GTEST_SKIP() << "Yama forbids attaching";
  const Sandbox sandbox;
  const std::string socket = sandbox.Path("redis.sock");
  const Child server({"redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir",
                      sandbox.Path(""), "--logfile", "/dev/null"});
  const auto ask = [&](const Words& words) {
    return RunCommand(Words{"redis-cli", "-s", socket} + words).out;
  };
  WaitUntil("redis answers", [&] { return ask({"ping"}) == "PONG\n"; });
  const auto increment = [&] { ask({"-r", "100", "incr", "counter"}); };

  // The load runs through every switch, and through the functions that are being patched.
  Child load({"redis-benchmark", "-s", socket, "-q", "-l", "-c", "4", "-t", "set,get"});
  sandbox.MustRun({"attach", server.pid_text(), "--on-full", "wait"});
  const int rounds = Scale("TAILFIN_TEST_TRACE_ROUNDS", 10);
  for (int round = 0; round < rounds; ++round) {
    sandbox.MustRun({"set", server.pid_text(), "--trace", "incrCommand,getCommand,setCommand"});
    increment();
    sandbox.MustRun({"set", server.pid_text(), "--trace", "off"});
    increment();
  }
  load.Kill();
  Counts counts = CountCalls(Dump(sandbox, server));
  EXPECT_EQ(counts["incrCommand"], 100 * rounds);
  EXPECT_GT(counts["getCommand"] + counts["setCommand"], 0);

  sandbox.MustRun({"set", server.pid_text(), "--trace", "*,libc.so:*", "--over", "1s"});
  increment();
  EXPECT_EQ(ask({"eval", "return {pcall(error, 'x')} and 5", "0"}), "5\n");
  EXPECT_EQ(ask({"get", "counter"}), std::to_string(100 * (2 * rounds + 1)) + '\n');
}

TEST(StockTrace, ProgramsGiveTheSameResultsWithEverythingTraced) {
  constexpr const char* kQuery =
      "with recursive n(x) as (select 1 union all select x + 1 from n where x < 2000) "
      "select count(distinct hex(x * x % 97)), sum(sqrt(x)) from n;";
  for (const Words& command :
       {Words{"/usr/bin/sqlite3", "-batch", "-init", "/dev/null", ":memory:", kQuery},
        Words{"/usr/bin/python3", "-S", "-c",
              "import os, zlib; print(zlib.crc32(b'x' * 999), 2.5 ** .5, os.system('exit 3'))"}}) {
    const Sandbox sandbox;
    const Outcome traced = sandbox.Tailfin(Words{"run", "--trace", "*,libc.so:*", "--over", "20us",
                                                 "-o", sandbox.Path("run.tfin"), "--"} +
                                           command);
    EXPECT_EQ(traced.status, 0) << traced;
    EXPECT_EQ(traced.out, RunCommand(command).out);
    EXPECT_THAT(Recording::Load(sandbox.Path("run.tfin")).OfType("jdk.MethodTrace"),
                Not(IsEmpty()));
  }
}

}  // namespace
}  // namespace tailfin::testing
