// What it costs to read the parked threads of a JVM: once, beside jstack, and all the time, in the
// default recording.
#include <fmt/core.h>

#include <thread>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace std::chrono_literals;
using namespace tailfin::testing;

void Measure(int count) {
  const Sandbox box;
  const Child daemon({BuildPath("bin/tailfind")}, box.Environment());
  WaitUntil("the daemon listens", [&] { return box.Tailfin({"daemon", "status"}).status == 0; });
  Child jvm({JdkTool("java"), "-cp", BuildPath("tests/programs.jar"), "programs.Stuck"});
  jvm.ReadLine();
  jvm.Ask(fmt::format("park {}", count));

  std::vector<double> ours, theirs;
  for (int run = 0; run < 7; ++run) {
    ours.push_back(WallSeconds([&] { box.MustRun({"threads", jvm.pid_text()}); }));
    theirs.push_back(WallSeconds([&] { MustRun({JdkTool("jstack"), jvm.pid_text()}); }));
  }
  PrintHeading(fmt::format("A JVM with {} parked threads", count));
  PrintRatio("`threads`", Median(ours) * 1e3, "ms", "jstack", Median(theirs) * 1e3, 0.33);

  const auto cores = [&](auto span) {
    const auto used = [&] { return CpuSeconds(daemon.pid()) + CpuSeconds(jvm.pid()); };
    const double before = used();
    const double seconds = WallSeconds([&] { std::this_thread::sleep_for(span); });
    return (used() - before) / seconds;
  };
  const double plain = cores(5s);
  box.MustRun({"attach", jvm.pid_text()});
  // By then the sampler has read every stack once.
  std::this_thread::sleep_for(10s);
  PrintRatio("CPU that the default recording adds", cores(30s) - plain, "cores", "one core", 1,
             0.005 * count / 1000);
}

}  // namespace
}  // namespace tailfin::bench

// An argument is the count of threads.
int main(int argc, char** argv) try {
  for (const int count : argc > 1 ? std::vector{std::stoi(argv[1])} : std::vector{1000, 10'000}) {
    tailfin::bench::Measure(count);
  }
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
