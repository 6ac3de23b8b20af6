// Python's frames from outside, beside py-spy's: both watch the same run, at 100 samples a second.
#include <fmt/core.h>

#include <cmath>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>

#include "common/settings/units.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;
using Counts = std::map<std::string, double>;  // By the function on top of the stack.

constexpr int kSeconds = 40;
constexpr const char* kPython = "/usr/bin/python3";

// Each line is a stack such as "outer (file:1);inner (file:2)", and a count.
Counts ReadFolded(const std::string& path) {
  Counts counts;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    const std::string leaf = line.substr(line.rfind(';') + 1);
    counts[leaf.substr(0, leaf.find(' '))] += std::stod(line.substr(line.rfind(' ')));
  }
  return counts;
}

Counts ReadOurs(const Sandbox& sandbox, const std::string& path) {
  const std::string rows = sandbox.MustRun(
      {"query", path,
       "SELECT count(*), coalesce((SELECT method FROM frames f WHERE f.stack = e.stack AND "
       "(kind = 'python' OR method LIKE '[%Python%') ORDER BY depth LIMIT 1), '[none]') "
       "FROM jdk.ExecutionSample e GROUP BY 2"});
  Counts counts;
  std::istringstream lines(rows.substr(rows.find('\n')));
  std::string name;
  for (double count = 0; lines >> count && std::getline(lines, name);)
    counts[std::string(Trim(name.substr(name.rfind('.') + 1)))] += count;
  return counts;
}

void MakePercent(Counts& counts) {
  double total = 0;
  for (const auto& [name, count] : counts) total += count;
  if (total < 1000) throw std::runtime_error("there are too few samples");
  for (auto& [name, count] : counts) count *= 100 / total;
}

double PercentOfCore(pid_t pid, int seconds) {
  std::this_thread::sleep_for(std::chrono::seconds(2));
  const double start = CpuSeconds(pid);
  const double wall =
      WallSeconds([&] { std::this_thread::sleep_for(std::chrono::seconds(seconds)); });
  return 100 * (CpuSeconds(pid) - start) / wall;
}

void Compare(const std::string& py_spy, const Words& arguments) {
  const Sandbox sandbox;
  const Child daemon({BuildPath("bin/tailfind")}, sandbox.Environment());
  WaitUntil("the daemon listens", [&] {
    return sandbox.Tailfin({"daemon", "status"}).status == 0;
  });
  const Child python(Words{kPython, "-B"} + arguments);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  sandbox.MustRun({"attach", python.pid_text()});
  const std::string folded = sandbox.Path("py-spy.txt"), file = sandbox.Path("ours.tfin");
  Child peer({py_spy, "record", "--pid", python.pid_text(), "--rate", "100", "--duration",
              std::to_string(kSeconds), "--format", "raw", "--function", "--output", folded});
  const double their_cpu = PercentOfCore(peer.pid(), kSeconds - 4);
  peer.Finish();
  sandbox.MustRun({"dump", python.pid_text(), "-o", file});

  // py-spy pauses the program for each sample, and we would be charged for recording those waits.
  const double our_cpu = PercentOfCore(daemon.pid(), kSeconds / 2);

  Counts ours = ReadOurs(sandbox, file), theirs = ReadFolded(folded);
  MakePercent(ours);
  MakePercent(theirs);
  double widest = 0;
  for (const auto& [name, share] : theirs) widest = std::max(widest, std::abs(share - ours[name]));
  for (const auto& [name, share] : ours) widest = std::max(widest, std::abs(share - theirs[name]));
  PrintRatio("CPU", our_cpu, "% of a core", "py-spy", their_cpu, 0.5);
  PrintRatio("The widest gap between a function's shares", widest, "points", "the limit", 3, 1);
  PrintRatio("Torn stacks", ours["[torn Python stack]"], "%", "the limit", 0.5, 1);
  PrintFigure("Missed stacks", ours["[missed Python stack]"], "%");
}

}  // namespace
}  // namespace tailfin::bench

// Arguments are those of another Python program to measure, which must run for 70 s.
int main(int argc, char** argv) try {
  using tailfin::testing::Words;
  const char* const py_spy = getenv("TAILFIN_BENCH_PY_SPY");
  if (py_spy == nullptr) {
    puts("Python is left out; give --py-spy.");
    return 0;
  }
  tailfin::bench::PrintHeading(argc > 1 ? argv[1] : "pydoc, which renders the library's manual");
  tailfin::bench::Compare(
      py_spy, argc > 1 ? Words(argv + 1, argv + argc)
                       : Words{"-c",
                               "import pydoc\nwhile True:\n for name in 'argparse', 'decimal', "
                               "'tarfile', 'logging': pydoc.render_doc(name)"});
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
