// What an event costs the program and the daemon. Arguments choose parts: program, peers, daemon.
#include <fmt/core.h>

#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <sstream>

#include "tests/bench/events/batches.hpp"
#include "tests/bench/json_number.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace testing;
using Costs = std::vector<double>;

// The measures take short turns, so that a change in the machine's speed falls on all alike.
constexpr int kRounds = 20;
constexpr int kBatches = 1000;

Costs ParseNumbers(const std::string& line) {
  std::istringstream numbers(line.substr(0, line.find('\n')));
  return {std::istream_iterator<double>(numbers), {}};
}

void Measure(Child& writer, const std::string& name, Costs& costs, int batches = kBatches) {
  const Costs more = ParseNumbers(writer.Ask(fmt::format("{} {}", name, batches)));
  costs.insert(costs.end(), more.begin(), more.end());
}

void PrintSpreadHeading() {
  PrintHeading(fmt::format("{:<32} {:>8} {:>8} {:>8}", "ns per event, in batches of 1,000", "best",
                           "median", "99.9%"));
}

void PrintSpread(const std::string& name, const Costs& costs, const std::string& remark = "") {
  fmt::print("  {:<30} {:>8.2f} {:>8.2f} {:>8.2f}  {}\n", name, Quantile(costs, 0), Median(costs),
             Quantile(costs, 0.999), remark);
}

double Dropped(const Sandbox& sandbox, const Child& writer) {
  sandbox.Tailfin({"dump", writer.pid_text(), "--last", "1ns", "-o", sandbox.Path("none.tfin")});
  return JsonNumber(sandbox.MustRun({"ls", "--json"}), "dropped");
}

void MeasureProgram() {
  const Sandbox sandbox;
  const Words writer_command = {BuildPath("programs/event_writer")};
  std::map<std::string, Costs> costs;
  {
    Child off(writer_command, sandbox.Environment());
    Measure(off, "emit", costs["emit off"]);
    Measure(off, "scope", costs["scope off"]);
  }
  std::optional<Child> tracy;
  if (getenv("TAILFIN_BENCH_TRACY") != nullptr) {
    tracy.emplace(Words{BuildPath("programs/tracy_writer")},
                  Words{"TRACY_NO_SYS_TRACE=1", "TRACY_ONLY_LOCALHOST=1", "TRACY_ONLY_IPV4=1",
                        "TRACY_PORT=8086"});
    Measure(*tracy, "zone", costs["cold zone"]);
  }
  sandbox.MustRun({"daemon", "start"});
  Child writer(writer_command, sandbox.Environment());
  // The first megabyte of a new process: every page is touched for the first time.
  Measure(writer, "emit", costs["cold"], 20);
  for (int round = 0; round < kRounds; ++round) {
    for (const char* name : {"floor", "emit", "numbers", "two", "scope"}) {
      Measure(writer, name, costs[name]);
    }
    if (tracy) Measure(*tracy, "zone", costs["zone"]);
  }

  PrintSpreadHeading();
  PrintSpread("floor", costs["floor"]);
  PrintSpread("emit: two integers, a string", costs["emit"],
              fmt::format("{} dropped", Dropped(sandbox, writer)));
  PrintSpread("emit: cold buffer", costs["cold"]);
  PrintSpread("emit: three integers", costs["numbers"]);
  PrintSpread("two-record floor", costs["two"]);
  PrintSpread("TAILFIN_SCOPE", costs["scope"]);
  if (tracy) PrintSpread("Tracy zone", costs["zone"], "drained, and then thrown away");

  for (const double fraction : {0.0, 0.5}) {
    PrintHeading(fraction == 0 ? "Best batch against best batch" : "Median against median");
    const auto print = [&](const char* measure, const char* ours, const char* peer,
                           const char* theirs, double target) {
      PrintRatio(measure, Quantile(costs[ours], fraction), "ns", peer,
                 Quantile(costs[theirs], fraction), target);
    };
    print("emit with three fields", "emit", "the floor", "floor", 1.15);
    print("TAILFIN_SCOPE", "scope", "two records", "two", 1.15);
    if (tracy) print("TAILFIN_SCOPE", "scope", "a Tracy zone", "zone", 1);
    print("emit, not recording", "emit off", "the floor", "floor", 0.15);
    print("TAILFIN_SCOPE, not recording", "scope off", "the floor", "floor", 0.15);
  }
  if (!tracy) PrintHeading("Tracy is left out; see tools/bench.sh --help.");
}

void MeasurePeers() {
  const Sandbox sandbox;
  // A peer prints its costs, and then a line with its drops.
  const auto print = [](const std::string& name, const Words& command) {
    const std::string output = MustRun(command);
    PrintSpread(name, ParseNumbers(output),
                fmt::format("{} dropped", std::stoll(output.substr(output.find('\n')))));
  };
  const std::string folder = SourcePath("tests/bench/events/");
  const std::string batches = std::to_string(4 * kBatches);
  const Words jfr = {folder + "JfrEvents.java", batches, sandbox.Path("peer.jfr")};
  PrintSpreadHeading();
  print(fmt::format("JFR {}", JdkVersion()), Words{JdkTool("java")} + jfr);
  if (const char* jdk25 = getenv("TAILFIN_BENCH_JDK25")) {
    print("JFR 25", Words{std::string(jdk25) + "/bin/java"} + jfr);
  }
  print("LTTng", {folder + "lttng.sh", BuildPath("programs/lttng_writer"), batches});
}

// All of the daemon's CPU time, in the kernel too, until the events are on disk.
class DaemonLoad {
 public:
  explicit DaemonLoad(const std::string& program) {
    sandbox_.MustRun({"daemon", "start"});
    daemon_ =
        static_cast<pid_t>(JsonNumber(sandbox_.MustRun({"daemon", "status", "--json"}), "pid"));
    writer_.emplace(Words{BuildPath(program)}, sandbox_.Environment());
  }

  // Gives the writer's answer.
  Costs Run(const std::string& order) {
    const double before = CpuSeconds(daemon_);
    Costs answer = ParseNumbers(writer_->Ask(order));
    dropped = Dropped(sandbox_, *writer_);
    nanoseconds = (CpuSeconds(daemon_) - before) * 1e9;
    return answer;
  }

  double nanoseconds = 0;  // Of the last run.
  double dropped = 0;      // In all.

 private:
  const Sandbox sandbox_;
  pid_t daemon_ = 0;
  std::optional<Child> writer_;
};

void MeasureDaemon() {
  constexpr int kRuns = 3;
  constexpr int kEvenBatches = 4 * kBatches;
  DaemonLoad even("programs/event_writer");
  DaemonLoad requests("programs/requests");
  DaemonLoad flood("programs/requests");
  // The first samples make the daemon load the symbols of libc.
  even.Run(fmt::format("emit {}", kBatches));
  for (DaemonLoad* load : {&requests, &flood}) load->Run("flood 1 1");
  Costs floor, even_costs, request_costs, flood_costs, flood_rates;
  for (int run = 0; run < kRuns; ++run) {
    floor.push_back(Median(even.Run(fmt::format("floor {}", kBatches))));
    even.Run(fmt::format("emit {}", kEvenBatches));
    even_costs.push_back(even.nanoseconds / (kEvenBatches * kBatchSize));
    const double served = requests.Run("serve").at(0);
    request_costs.push_back(requests.nanoseconds / served);
    const Costs events_and_seconds = flood.Run("flood 20 20");
    flood_costs.push_back(flood.nanoseconds / events_and_seconds.at(0));
    flood_rates.push_back(events_and_seconds.at(0) / events_and_seconds.at(1) / 1e6);
  }
  PrintHeading("Daemon CPU per event, through to disk");
  const auto print = [&](const char* measure, const Costs& costs) {
    PrintRatio(measure, Median(costs), "ns", "the floor", Median(floor), 3);
  };
  print("jittery requests, from four busy threads", request_costs);
  print("the same, replayed at 20 million a second", flood_costs);
  print("one type, at 10 million a second", even_costs);
  PrintFigure("the slowest replay, of a second each", Quantile(flood_rates, 0), "million/s");
  PrintFigure("dropped in all (the target is 0)", even.dropped + requests.dropped + flood.dropped,
              "events");
}

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using namespace tailfin::bench;
  const std::set<std::string> chosen(argv + 1, argv + argc);
  for (const auto& [name, part] : {std::pair("program", &MeasureProgram),
                                   {"peers", &MeasurePeers},
                                   {"daemon", &MeasureDaemon}}) {
    if (chosen.empty() || chosen.contains(name)) part();
  }
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
