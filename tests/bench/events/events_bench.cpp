// What an event costs the program, the daemon and the disk.
#include <fmt/core.h>

#include <filesystem>
#include <iterator>
#include <map>
#include <sstream>

#include "format/base/error.hpp"
#include "tests/bench/events/batches.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace testing;
using Costs = std::vector<double>;

// The measures take turns, so that a change in the machine's speed falls on all alike.
constexpr int kRounds = 5;
constexpr int kBatches = 4000;

Costs ParseCosts(const std::string& line) {
  std::istringstream numbers(line.substr(0, line.find('\n')));
  return {std::istream_iterator<double>(numbers), {}};
}

Costs Measure(Child& writer, const std::string& name, int batches) {
  return ParseCosts(writer.Ask(fmt::format("{} {}", name, batches)));
}

void PrintSpread(const std::string& name, const Costs& costs, const std::string& remark = "") {
  fmt::print("  {:<30} {:>8.2f} {:>8.2f} {:>8.2f}  {}\n", name, Quantile(costs, 0), Median(costs),
             Quantile(costs, 0.999), remark);
}

double JsonNumber(const std::string& json, const std::string& key) {
  return std::stod(json.substr(json.find('"' + key + "\":") + key.size() + 3));
}

// A peer prints its costs, and then a line with its drops.
void PrintPeer(const std::string& name, const Words& command) {
  const std::string output = MustRun(command);
  PrintSpread(name, ParseCosts(output),
              fmt::format("{} dropped", std::stoll(output.substr(output.find('\n')))));
}

std::string Source(const std::string& name) { return SourcePath("tests/bench/events/" + name); }

void MeasureEvents() {
  const Sandbox sandbox;
  const Words writer_command = {BuildPath("programs/event_writer")};
  std::map<std::string, Costs> costs;
  const auto add = [&](const std::string& key, const Costs& more) {
    costs[key].insert(costs[key].end(), more.begin(), more.end());
  };
  {
    Child off(writer_command, sandbox.Environment());
    add("emit off", Measure(off, "emit", kBatches));
    add("scope off", Measure(off, "scope", kBatches));
  }
  sandbox.MustRun({"daemon", "start"});
  const auto daemon =
      static_cast<pid_t>(JsonNumber(sandbox.MustRun({"daemon", "status", "--json"}), "pid"));
  Child writer(writer_command, sandbox.Environment());
  // The first megabyte of a new process: every page is touched for the first time.
  const Costs cold = Measure(writer, "emit", 20);
  const auto flush = [&] {
    sandbox.Tailfin({"dump", writer.pid_text(), "--last", "1ns", "-o", sandbox.Path("none.tfin")});
  };
  double daemon_seconds = 0;
  for (int round = 0; round < kRounds; ++round) {
    for (const char* name : {"floor", "numbers", "two", "scope"})
      add(name, Measure(writer, name, kBatches));
    flush();
    const double before = CpuSeconds(daemon);
    add("emit", Measure(writer, "emit", kBatches));
    flush();
    daemon_seconds += CpuSeconds(daemon) - before;
  }
  const double dropped = JsonNumber(sandbox.MustRun({"ls", "--json"}), "dropped");

  PrintHeading(fmt::format("{:<32} {:>8} {:>8} {:>8}", "ns per event, in batches of 1,000", "best",
                           "median", "99.9%"));
  PrintSpread("floor", costs["floor"]);
  PrintSpread("emit: two integers, a string", costs["emit"], fmt::format("{} dropped", dropped));
  PrintSpread("emit: cold buffer", cold);
  PrintSpread("emit: three integers", costs["numbers"]);
  PrintSpread("two-record floor", costs["two"]);
  PrintSpread("TAILFIN_SCOPE", costs["scope"]);
  const std::string batches = std::to_string(kBatches);
  const Words jfr = {Source("JfrEvents.java"), batches, sandbox.Path("peer.jfr")};
  PrintPeer(fmt::format("JFR {}", JdkVersion()), Words{JdkTool("java")} + jfr);
  if (const char* jdk25 = getenv("TAILFIN_BENCH_JDK25"))
    PrintPeer("JFR 25", Words{std::string(jdk25) + "/bin/java"} + jfr);
  PrintPeer("LTTng", {Source("lttng.sh"), BuildPath("programs/lttng_writer"), batches});

  for (const double fraction : {0.0, 0.5}) {
    PrintHeading(fraction == 0 ? "Best batch against best batch" : "Median against median");
    const auto print = [&](const char* measure, const char* ours, const char* peer,
                           const char* theirs, double target) {
      PrintRatio(measure, Quantile(costs[ours], fraction), "ns", peer,
                 Quantile(costs[theirs], fraction), target);
    };
    print("emit with three fields", "emit", "the floor", "floor", 1.4);
    print("TAILFIN_SCOPE", "scope", "two records", "two", 1.15);
    print("emit, not recording", "emit off", "the floor", "floor", 0.15);
    print("TAILFIN_SCOPE, not recording", "scope off", "the floor", "floor", 0.15);
  }
  PrintHeading("The daemon at 10 million events a second");
  const double floor = Median(costs["floor"]);
  PrintRatio("daemon CPU per event, through to disk",
             daemon_seconds * 1e9 / (kRounds * kBatches * kBatchSize), "ns", "the floor", floor, 4);
  PrintFigure("dropped, of 60 million (the target is 0)", dropped, "events");
}

void MeasureDiskBytes() {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  MustRun({BuildPath("programs/requests")},
          sandbox.Environment() + Words{"TAILFIN_SETTINGS=--cpu off --on-full wait"});
  sandbox.MustRun({"dump", "--all", "-o", sandbox.Path("ours.tfin")});
  const std::string list = sandbox.MustRun({"ls", "--json"});
  if (JsonNumber(list, "dropped") != 0) throw Error("the request workload dropped events");

  MustRun({JdkTool("java"), Source("JfrRequests.java"), sandbox.Path("peer.jfr")});
  MustRun({"zstd", "-3", "-q", sandbox.Path("peer.jfr")});
  std::istringstream summary(MustRun({JdkTool("jfr"), "summary", sandbox.Path("peer.jfr")}));
  double peer_events = 0;
  for (std::string word; summary >> word;) {
    if (word.starts_with("JfrRequests$") && summary >> word) peer_events += std::stod(word);
  }
  PrintHeading("Disk bytes per event, for the jittery request workload");
  PrintRatio(
      "in the daemon's repository", JsonNumber(list, "bytes") / JsonNumber(list, "events"), "B",
      "JFR through zstd -3",
      static_cast<double>(std::filesystem::file_size(sandbox.Path("peer.jfr.zst"))) / peer_events,
      0.6);
}

}  // namespace
}  // namespace tailfin::bench

int main() try {
  tailfin::bench::MeasureEvents();
  tailfin::bench::MeasureDiskBytes();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
