// What a rule for everything costs on a host with 500 processes, of which two are busy.
#include <fmt/core.h>

#include <fstream>
#include <thread>

#include "common/process/procfs.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/pid_namespace.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;

constexpr size_t kProcesses = 500, kBusy = 2;

void Measure(std::chrono::seconds length) {
  const Sandbox sandbox;
  const std::array<Words, 5> idle{{{"cat"},
                                   {"sleep", "10000"},
                                   {"bash", "-c", "read -r line"},
                                   {"perl", "-e", "<STDIN>"},
                                   {"sort"}}};
  std::vector<std::unique_ptr<Child>> crowd;
  while (crowd.size() < kProcesses - kBusy)
    crowd.push_back(std::make_unique<Child>(idle.at(crowd.size() % idle.size())));
  while (crowd.size() < kProcesses) {
    crowd.push_back(
        std::make_unique<Child>(Words{BuildPath("programs/spender"), "descend 20 2000000"}));
  }
  std::ofstream(sandbox.Path("daemon.toml")) << "[[record]]\n";
  const Child daemon({BuildPath("bin/tailfind"), "--settings", sandbox.Path("daemon.toml")},
                     sandbox.Environment());
  WaitUntil("the daemon listens", [&] {
    return sandbox.Tailfin({"daemon", "status"}).status == 0;
  });
  // The first chunks are sealed after 30 s.
  std::this_thread::sleep_for(std::chrono::seconds(45));
  const double start = CpuSeconds(daemon.pid());
  const double seconds = WallSeconds([&] { std::this_thread::sleep_for(length); });
  PrintHeading(fmt::format("A rule for everything, on 500 processes, for {} s", length.count()));
  PrintRatio("The daemon's CPU", (CpuSeconds(daemon.pid()) - start) / seconds, "cores",
             "1% of a core", 0.01, 1);
  PrintRatio("Its most resident memory", StatusMiB(daemon.pid(), "VmHWM"), "MiB", "the limit", 128,
             1);
  PrintFigure("Its CPU time before that", start, "s");
  const std::string status = sandbox.MustRun({"daemon", "status", "--json"});
  const size_t recording = std::stoul(status.substr(status.find(R"("recording":)") + 12));
  if (recording < kProcesses || status.find(R"("dropped":0,)") == std::string::npos)
    throw std::runtime_error("not everything was recorded: " + status);
}

}  // namespace
}  // namespace tailfin::bench

// A process that does not run gets a chunk every ten minutes, so the usual length has one for each.
// An argument gives other seconds.
int main(int argc, char** argv) try {
  if (!tailfin::testing::EnterPidNamespace())
    throw std::runtime_error("this needs a pid namespace");
  tailfin::RaiseDescriptorLimit();
  tailfin::bench::Measure(std::chrono::seconds(argc > 1 ? std::stoi(argv[1]) : 630));
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
