// What recording adds to H2 under load: by default, beside JFR's default settings, and with
// allocation and lock sampling too, beside JFR's profile settings.
//
// Two JVMs of one program differ by several percent, and so do two moments on one machine. So each
// JVM is held against itself, with its recorder switched on and off, while the other shares its
// core and shows how fast the machine is just then.
#include <fmt/core.h>
#include <sched.h>

#include <array>

#include "common/base/error.hpp"
#include "tests/bench/estimate.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::BuildPath;
using testing::Child;
using testing::Words;
using testing::operator+;

struct Contest {
  std::string settings;  // JFR's name for them.
  Words options;
  double limit;  // In percent.
};

class H2Bench {
 public:
  explicit H2Bench(Contest contest) : contest_(std::move(contest)) {}

  void Run() {
    WarmUp();
    // A new recording may spend a quarter of a second on looking at waits more often.
    const double daemon_at_first = DaemonPercent(), daemon = DaemonPercent();
    ShareOneCore();
    enum Phase { kNeither, kOurs, kTheirs };
    std::vector<double> ours, theirs;
    for (int round = 0; round < testing::Scale("TAILFIN_BENCH_H2_ROUNDS", 60); ++round) {
      std::array<double, 3> ratios{};
      for (int step = 0; step < 3; ++step) {
        // Both directions in turn, so that drift cancels.
        const int phase = (round % 2 == 0 ? round + step : round + 3 - step) % 3;
        Switch(phase == kOurs, phase == kTheirs);
        ratios[phase] = CostRatio(400);
      }
      ours.push_back(100 * (ratios[kOurs] / ratios[kNeither] - 1));
      theirs.push_back(100 * (ratios[kNeither] / ratios[kTheirs] - 1));
    }
    PrintFigure("CPU added to a transaction, in the JVM", MeanOf(ours).mean, "%");
    PrintFigure("  standard error", MeanOf(ours).standard_error, "%");
    PrintFigure("CPU added to a transaction, in the daemon", daemon, "%");
    PrintFigure("  in its first 20 s", daemon_at_first, "%");
    PrintRatio("CPU added by Tailfin", MeanOf(ours).mean + daemon, "%", "the limit", contest_.limit,
               1);
    PrintFigure("CPU added by JFR", MeanOf(theirs).mean, "%");
    PrintFigure("  standard error", MeanOf(theirs).standard_error, "%");
    PrintCounts();
  }

 private:
  Words Shop() const {
    return {testing::JdkTool("java"),
            "-XX:+UseSerialGC",
            "-Xms256m",
            "-Xmn32m",
            "-Djava.io.tmpdir=" + sandbox_.Path(""),
            "-cp",
            "/usr/share/java/h2.jar:" + BuildPath("tests/bench/h2/classes"),
            "Shop"};
  }

  void WarmUp() {
    ours_.Ask("run 1");
    sandbox_.MustRun({"attach", ours_.pid_text()});
    for (int round = 0; round < 4; ++round) {
      Switch(round % 2 == 1, round % 2 == 1);
      CostRatio(5000);
    }
  }

  // It drains once a second, so it is measured over a longer stretch.
  double DaemonPercent() {
    const std::string status = sandbox_.MustRun({"daemon", "status", "--json"});
    const pid_t daemon = std::stoi(status.substr(status.find(':', status.find("\"pid\"")) + 1));
    const double daemon_before = CpuSeconds(daemon);
    const double jvm_before = CpuSeconds(ours_.pid());
    CostRatio(20'000);
    return 100 * (CpuSeconds(daemon) - daemon_before) / (CpuSeconds(ours_.pid()) - jvm_before);
  }

  void ShareOneCore() const {
    const std::string core = std::to_string(sched_getcpu());
    for (const Child* jvm : {&ours_, &theirs_}) MustRun({"taskset", "-apc", core, jvm->pid_text()});
  }

  void Switch(bool ours, bool theirs) {
    if (std::exchange(is_ours_on_, ours) != ours) {
      sandbox_.MustRun(
          Words{"set", ours_.pid_text()} +
          (ours ? Words{"--cpu", "10ms", "--wall", "auto", "--leaks", "auto"} + contest_.options
                : Words{"--cpu", "off", "--wall", "off", "--leaks", "off", "--alloc", "off",
                        "--lock", "off"}));
    }
    if (std::exchange(is_theirs_on_, theirs) != theirs)
      theirs_.Ask("jfr " + (theirs ? contest_.settings : "off"));
  }

  // The CPU time of a transaction in our JVM, over that in JFR's.
  double CostRatio(int milliseconds) {
    const double ours_before = CpuSeconds(ours_.pid());
    const double theirs_before = CpuSeconds(theirs_.pid());
    for (Child* jvm : {&ours_, &theirs_}) jvm->WriteLine(fmt::format("run {}", milliseconds));
    const double our_count = std::stod(ours_.ReadLine());
    const double their_count = std::stod(theirs_.ReadLine());
    return (CpuSeconds(ours_.pid()) - ours_before) / our_count /
           ((CpuSeconds(theirs_.pid()) - theirs_before) / their_count);
  }

  void PrintCounts() const {
    const std::string path = sandbox_.Path("h2.tfin");
    sandbox_.MustRun({"dump", ours_.pid_text(), "-o", path});
    const testing::Recording recording = testing::Recording::Load(path);
    for (const char* type : {"jdk.ExecutionSample", "tailfin.WallSample",
                             "jdk.ObjectAllocationSample", "jdk.JavaMonitorEnter"}) {
      PrintFigure(type, std::ranges::count(recording.events, type, &testing::Event::type),
                  "events");
    }
    PrintFigure("dropped", static_cast<double>(recording.dropped), "events");
  }

  Contest contest_;
  testing::Sandbox sandbox_;
  Child ours_{Shop(), sandbox_.Environment()};
  Child theirs_{Shop()};
  bool is_ours_on_ = true;
  bool is_theirs_on_ = false;
};

}  // namespace
}  // namespace tailfin::bench

// An argument names the one contest to run.
int main(int argc, char** argv) try {
  using namespace tailfin::bench;
  for (const Contest& contest :
       {Contest{"default", {}, 1}, Contest{"profile", {"--alloc", "512k", "--lock", "10ms"}, 2}}) {
    if (argc > 1 && argv[1] != contest.settings) continue;
    PrintHeading(fmt::format("H2 under load, on JDK {}, beside JFR's {} settings",
                             tailfin::testing::JdkVersion(), contest.settings));
    H2Bench(contest).Run();
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
