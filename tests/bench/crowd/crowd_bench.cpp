// What the daemon costs beside 2,000 idle processes, and once 32,000 have come and gone.
#include <fmt/core.h>

#include <thread>

#include "common/process/procfs.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using namespace std::chrono_literals;
using namespace tailfin::testing;

constexpr int kCrowd = 2000;
// The daemon gives freed memory back every 30 s, and seals a chunk as often.
constexpr auto kTimeToSettle = 65s;

class Daemon : public Sandbox {
 public:
  Daemon() {
    WaitUntil("the daemon listens", [&] { return Tailfin({"daemon", "status"}).status == 0; });
  }

  pid_t pid() const { return process_.pid(); }
  Words Preloading() const {
    return Environment() + Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")};
  }
  void RequireListed(const std::string& state, int wanted) const {
    const std::string listing = MustRun({"ls", "--json"}), key = R"("state":")" + state;
    int count = 0;
    for (size_t at = 0; (at = listing.find(key, at + 1)) != std::string::npos;) ++count;
    if (count < wanted) throw std::runtime_error(fmt::format("only {} were recorded", count));
  }

 private:
  const Child process_{{BuildPath("bin/tailfind")}, Environment()};
};

// `program` waits for its input, and answers the line.
void MeasureIdle(const Daemon& daemon, const std::string& kind, const Words& program,
                 const std::string& line) {
  std::vector<std::unique_ptr<Child>> crowd;
  while (crowd.size() < kCrowd) {
    crowd.push_back(std::make_unique<Child>(program, daemon.Preloading()));
    crowd.back()->Ask(line);
  }
  std::this_thread::sleep_for(kTimeToSettle);
  // An idle process gets a chunk every two minutes, so this has one for each.
  const double before = CpuSeconds(daemon.pid());
  const double seconds = WallSeconds([] { std::this_thread::sleep_for(125s); });
  PrintHeading(fmt::format("The daemon beside 2,000 idle {} processes", kind));
  PrintRatio("CPU", (CpuSeconds(daemon.pid()) - before) / seconds, "cores", "one core", 1, 0.1);
  PrintRatio("Resident memory", StatusMiB(daemon.pid(), "VmRSS"), "MiB", "the limit", 128, 1);
  PrintFigure("Threads", ProcessStat::Read(daemon.pid())->threads(), "");
  daemon.RequireListed("running", kCrowd);
}

void MeasureEnded() {
  const Daemon daemon;
  const auto memory_after = [&](int count) {
    while (count-- > 0) RunCommand({"/bin/true"}, daemon.Preloading());
    std::this_thread::sleep_for(kTimeToSettle / 2);
    return StatusMiB(daemon.pid(), "VmRSS");
  };
  const double few = memory_after(kCrowd);
  const double many = memory_after(15 * kCrowd);
  PrintHeading("The daemon after 32,000 processes have ended");
  PrintRatio("Resident memory", many, "MiB", "after 2,000", few, 1.1);
}

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using namespace tailfin::bench;
  tailfin::RaiseDescriptorLimit();
  // An argument names the one part to run.
  const auto wants = [&](std::string_view part) { return argc < 2 || argv[1] == part; };
  if (wants("preloaded")) MeasureIdle(Daemon(), "preloaded", {"cat"}, "hello");
  if (wants("linked")) MeasureIdle(Daemon(), "linked", {BuildPath("programs/emitter")}, "ticks 1");
  if (wants("ended")) MeasureEnded();
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
