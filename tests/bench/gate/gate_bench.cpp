// How often `diff` with five runs a side errs, on a machine whose processors are all busy.
#include <fmt/core.h>

#include <list>
#include <map>
#include <thread>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;

constexpr int kRuns = 5;

void Measure() {
  const Sandbox box;
  const std::string program = BuildPath("programs/fixed_work");
  std::list<Child> load;
  while (load.size() < std::thread::hardware_concurrency())
    load.emplace_back(Words{program, "100000000"});

  const int comparisons = Scale("TAILFIN_BENCH_COMPARISONS", 50);
  std::map<std::pair<std::string, std::string>, int> failures;  // By function and side.
  for (int comparison = 0; comparison < comparisons; ++comparison) {
    std::map<std::string, Words> sides;
    for (int run = 0; run < kRuns; ++run) {
      for (const auto& [side, percent] :
           {std::pair("base", "100"), {"same", "100"}, {"slower", "110"}}) {
        sides[side].push_back(box.Path(fmt::format("{}-{}.tfin", side, run)));
        box.MustRun({"run", "--cpu", "1ms", "-o", sides[side].back(), "--", program, percent});
      }
    }
    for (const char* function : {"Compute", "Chase"}) {
      for (const char* side : {"same", "slower"}) {
        const Outcome outcome =
            box.Tailfin(Words{"diff", "--base"} + sides["base"] + Words{"--new"} + sides[side] +
                        Words{"--fail-if", fmt::format("cpu({}) > +5%", function)});
        if (outcome.status > 1) throw std::runtime_error(outcome.err);
        failures[{function, side}] += outcome.status;
      }
    }
  }
  PrintHeading(
      fmt::format("{} comparisons of {} runs a side, with a limit of +5%", comparisons, kRuns));
  for (const char* function : {"Compute", "Chase"}) {
    PrintRatio(fmt::format("{}: unchanged, and failed", function), failures[{function, "same"}], "",
               "all", comparisons, 0.02);
    PrintRatio(fmt::format("{}: 10% more work, and missed", function),
               comparisons - failures[{function, "slower"}], "", "all", comparisons, 0.1);
  }
}

}  // namespace
}  // namespace tailfin::bench

int main() try { tailfin::bench::Measure(); } catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
