// What each process costs the daemon, among 20 and among 200. Each emits 2,000 events a second, and
// the repository is full, so that every write evicts.
#include <fmt/core.h>

#include <thread>

#include "common/process/procfs.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace std::chrono_literals;
using namespace tailfin::testing;

struct Cost {
  double cpu, memory, descriptors, threads;
};

Cost CostSoFar(pid_t daemon) {
  const auto count = [&](const char* folder) {
    return static_cast<double>(ListNumbers(fmt::format("/proc/{}/{}", daemon, folder)).size());
  };
  return {CpuSeconds(daemon), StatusMiB(daemon, "RssAnon") + StatusMiB(daemon, "RssShmem"),
          count("fd"), count("task")};
}

Cost MeasureEach(int processes) {
  const Sandbox sandbox;
  // Four seconds of events.
  const Child daemon(
      {BuildPath("bin/tailfind"), "--rotate", "2s", "--budget", fmt::format("{}k", 80 * processes)},
      sandbox.Environment());
  WaitUntil("the daemon listens", [&] {
    return sandbox.Tailfin({"daemon", "status"}).status == 0;
  });
  std::vector<std::unique_ptr<Child>> workers;
  for (int index = 0; index < processes; ++index) {
    const std::string count = sandbox.Path(std::to_string(index));
    ReplaceFile(count, std::string(sizeof(uint64_t), '\0'));
    workers.push_back(std::make_unique<Child>(Words{BuildPath("soak/soak_worker"), count},
                                              sandbox.Environment()));
  }
  std::this_thread::sleep_for(5s);
  const Cost before = CostSoFar(daemon.pid());
  const double seconds = WallSeconds([] { std::this_thread::sleep_for(8s); });
  const Cost after = CostSoFar(daemon.pid());
  const std::string listing = sandbox.MustRun({"ls", "--json"});
  for (const auto& worker : workers) {
    if (listing.find(fmt::format(R"({{"pid":{},"name":"soak_worker","state":"running")",
                                 worker->pid())) == std::string::npos) {
      throw std::runtime_error("a process was not recorded");
    }
  }
  return {(after.cpu - before.cpu) / seconds / processes, after.memory / processes,
          after.descriptors / processes, after.threads / processes};
}

}  // namespace
}  // namespace tailfin::bench

int main() try {
  using namespace tailfin::bench;
  const Cost few = MeasureEach(20);
  const Cost many = MeasureEach(200);
  PrintHeading("The daemon's cost for each of 200 processes");
  PrintRatio("CPU", 1e3 * many.cpu, "ms/s", "among 20", 1e3 * few.cpu, 1);
  PrintRatio("Memory", many.memory, "MiB", "among 20", few.memory, 1);
  PrintRatio("Descriptors", many.descriptors, "", "among 20", few.descriptors, 1);
  PrintRatio("Threads", many.threads, "", "among 20", few.threads, 1);
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
