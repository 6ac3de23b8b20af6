// Usage: native [event|run|attach|redis]...
#include <fmt/core.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <numeric>
#include <sstream>

#include "common/base/error.hpp"
#include "format/wire/link.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace testing;

std::vector<double> Numbers(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<double>(stream), {}};
}

void EventWithStack() {
  constexpr int kCount = 40'000, kRounds = 25;
  const Words size = {std::to_string(kCount), std::to_string(kRounds)};
  const Sandbox sandbox;
  // Besides the recursion, our stack has five frames and Java's two.
  std::vector<double> ours =
      Numbers(sandbox.MustRun(Words{"run", "--on-full", "wait", "-o", sandbox.Path("out.tfin"),
                                    "--", BuildPath("tests/stacks/stacks_events"), "15"} +
                              size));
  if (ours.back() != kCount * kRounds) throw Error("events were dropped");
  ours.pop_back();
  MustRun({JdkTool("javac"), "-d", sandbox.Path(""),
           SourcePath("tests/bench/native/StackEvents.java")});
  const std::vector<double> theirs =
      Numbers(MustRun(Words{JdkTool("java"), "-cp", sandbox.Path(""), "StackEvents", "18"} + size));
  PrintRatio("event with a 20-frame stack", Median(ours), "ns", "JFR", Median(theirs), 0.4);
}

// Where perf events are denied the agent has timers. Root's daemon otherwise samples from outside.
struct Rights {
  const char* label;
  Words prefix;
};
const Rights kOwnRights{"", {}};
const Rights kWithoutPerf{", no perf events", {BuildPath("programs/host"), "deny-perf", "--"}};

void RunTailfin(const Rights& rights, const Sandbox& sandbox, const Words& arguments) {
  const Outcome outcome = RunCommand(rights.prefix + Words{BuildPath("bin/tailfin")} + arguments,
                                     sandbox.Environment());
  if (outcome.status != 0) throw Error(outcome.err);
}

void RunPerProcess(const Rights& rights) {
  constexpr int kProcesses = 400;
  const Sandbox sandbox;
  const auto loop = [](int count) {
    return Words{"sh", "-c", fmt::format("for i in $(seq {}); do /bin/true; done", count)};
  };
  const Words run = {"run", "-o", sandbox.Path("out.tfin"), "--"};
  std::vector<double> added;
  std::vector<double> fixed;
  for (int round = 0; round < 5; ++round) {
    const double plain = WallSeconds([&] { MustRun(rights.prefix + loop(kProcesses)); });
    const double recorded =
        WallSeconds([&] { RunTailfin(rights, sandbox, run + loop(kProcesses)); });
    added.push_back((recorded - plain) * 1000 / kProcesses);
    fixed.push_back(1000 * WallSeconds([&] { RunTailfin(rights, sandbox, run + Words{"true"}); }));
  }
  PrintRatio(fmt::format("run: added to each short process{}", rights.label), Median(added), "ms",
             "limit", 1, 1);
  PrintFigure(fmt::format("run: start to file, for `true`{}", rights.label), Median(fixed), "ms");
}

// The longest time for which a spinning thread did not run, whatever the cause.
void AttachPause() {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  std::vector<double> pauses;
  for (int round = 0; round < 40; ++round) {
    Child target({BuildPath("tests/stacks/stacks_victim"), "gaps"});
    target.ReadLine();
    sandbox.MustRun({"attach", target.pid_text()});
    pauses.push_back(std::stod(target.Ask("")) / 1e6);
  }
  PrintRatio("attach: pause, median", Median(pauses), "ms", "limit", 5, 1);
  PrintRatio("attach: pause, 90th percentile", Quantile(pauses, 0.9), "ms", "limit", 5, 1);
  PrintFigure("attach: pause, longest of 40", Quantile(pauses, 1), "ms");
}

class Redis {
 public:
  Redis(const Sandbox& sandbox, const char* name)
      : server_({"redis-server", "--port", "0", "--unixsocket", sandbox.Path(name), "--save", "",
                 "--logfile", "/dev/null"}),
        socket_(Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)), name) {
    WaitUntil("redis listens",
              [&] { return wire::UseSocketIn(sandbox.Path(""), name, socket_.fd(), connect); });
    for (int key = 0; key < kPairs; ++key) {
      batch_ += fmt::format("SET key:{0} value\r\nGET key:{0}\r\n", key * 7919);
    }
  }

  const Child& server() const { return server_; }

  void Serve() {
    socket_.Write(batch_);
    std::array<char, kPairs * std::string_view("+OK\r\n$5\r\nvalue\r\n").size()> reply;
    if (recv(socket_.fd(), reply.data(), reply.size(), MSG_WAITALL) != std::ssize(reply)) {
      throw Error("redis did not answer");
    }
  }

 private:
  static constexpr int kPairs = 200;

  Child server_;
  File socket_;
  std::string batch_;
};

// Two servers share one core and take turns with the same requests, thousands of times a second, so
// the machine's changes of speed hit both alike. They also take turns at being recorded, which
// cancels any difference between the two.
void RedisOverhead(const Rights& rights) {
  const Sandbox sandbox;
  RunTailfin(rights, sandbox, {"daemon", "start"});
  const std::string status = sandbox.MustRun({"daemon", "status", "--json"});
  const pid_t daemon = std::stoi(status.substr(status.find("\"pid\":") + 6));
  cpu_set_t all_cores{}, one_core{};
  sched_getaffinity(0, sizeof all_cores, &all_cores);
  CPU_SET(sched_getcpu(), &one_core);
  sched_setaffinity(0, sizeof one_core, &one_core);
  std::array<Redis, 2> servers = {Redis(sandbox, "a.sock"), Redis(sandbox, "b.sock")};
  const auto serve = [&](double seconds) {
    for (double passed = 0; passed < seconds;) {
      passed += WallSeconds([&] { std::ranges::for_each(servers, &Redis::Serve); });
    }
  };

  // Gives the agent's cost and the daemon's, in percent of the other server's CPU time.
  const auto phase = [&](size_t index, double seconds) {
    const Child& recorded = servers[index].server();
    const auto read_clocks = [&] {
      return std::array{CpuSeconds(recorded.pid()), CpuSeconds(servers[1 - index].server().pid()),
                        CpuSeconds(daemon)};
    };
    sandbox.MustRun({"attach", recorded.pid_text()});
    const auto before = read_clocks();
    serve(seconds);
    const auto after = read_clocks();
    sandbox.MustRun({"detach", recorded.pid_text()});
    const double plain = after[1] - before[1];
    return std::array{100 * ((after[0] - before[0]) / plain - 1),
                      100 * (after[2] - before[2]) / plain};
  };

  const double idle = CpuSeconds(daemon);
  phase(0, 2);
  phase(1, 2);
  PrintFigure("redis: daemon's CPU to begin, with symbols", 1000 * (CpuSeconds(daemon) - idle),
              "ms");
  constexpr int kPairs = 4;
  std::vector<double> totals;
  double in_daemon = 0;
  for (int pair = 0; pair < kPairs; ++pair) {
    const auto first = phase(0, 4);
    const auto second = phase(1, 4);
    totals.push_back((first[0] + first[1] + second[0] + second[1]) / 2);
    in_daemon += (first[1] + second[1]) / 2 / kPairs;
  }
  PrintRatio(fmt::format("redis: CPU added by agent and daemon{}", rights.label),
             std::accumulate(totals.begin(), totals.end(), 0.0) / kPairs, "%", "limit", 1, 1);
  PrintFigure("redis: of that, the daemon", in_daemon, "%");
  PrintFigure("redis: range of the four measurements", Quantile(totals, 1) - Quantile(totals, 0),
              "%");
  sched_setaffinity(0, sizeof all_cores, &all_cores);
}

template <void (*kMeasure)(const Rights&)>
void WithAndWithoutPerf() {
  kMeasure(kOwnRights);
  kMeasure(kWithoutPerf);
}

}  // namespace
}  // namespace tailfin::bench

int main(int count, char** arguments) try {
  using namespace tailfin::bench;
  const Words chosen(arguments + 1, arguments + count);
  PrintHeading("Native processes");
  for (const auto& [name, measure] : {std::pair("event", &EventWithStack),
                                      {"run", &WithAndWithoutPerf<RunPerProcess>},
                                      {"attach", &AttachPause},
                                      {"redis", &WithAndWithoutPerf<RedisOverhead>}}) {
    if (chosen.empty() || std::ranges::count(chosen, name) != 0) measure();
  }
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
