// What a traced Java call costs its thread, beside JDK 25's method trace. The JVMs take turns at
// batches of calls, so that all meet the same machine.
#include <fmt/core.h>
#include <unistd.h>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::BuildPath;
using testing::Child;
using testing::Sandbox;
using testing::Words;
using testing::operator+;

constexpr const char* kMethod = "traced.Service::work";
constexpr int kWarmUpBatches = 6;
constexpr int kBatches = 21;

struct Jvm {
  Jvm(const Words& java, const Sandbox& sandbox)
      : child(java + Words{"-cp", BuildPath("tests/traced.jar"), "traced.Commands"},
              sandbox.Environment()) {
    child.ReadLine();
  }

  Child child;
  double nanoseconds = 0;
};

void TimeInTurn(const std::vector<Jvm*>& jvms, int calls) {
  std::vector<std::vector<double>> times(jvms.size());
  for (int batch = -kWarmUpBatches; batch < kBatches; ++batch) {
    for (size_t index = 0; index < jvms.size(); ++index) {
      const double time = std::stod(jvms[index]->child.Ask(fmt::format("time {}", calls)));
      if (batch >= 0) times[index].push_back(time);
      usleep(20'000);  // Each recorder's background work is not to slow down the next JVM.
    }
  }
  for (size_t index = 0; index < jvms.size(); ++index) {
    jvms[index]->nanoseconds = Median(times[index]);
  }
}

class TraceBench {
 public:
  TraceBench() { sandbox_.MustRun({"daemon", "start"}); }

  void Run(const std::string& java, const std::string& label, const char* jdk25) {
    PrintHeading("Traced Java calls on " + label);
    const Words with_agent{java, "-agentpath:" + BuildPath("lib/libtailfin.so")};
    Jvm ours(with_agent, sandbox_);
    const std::string pid = ours.child.pid_text();
    const auto set = [&](const Words& settings) { sandbox_.MustRun(Words{"set", pid} + settings); };
    PrintFigure("putting a probe in", 1000 * WallSeconds([&] { set({"--trace", kMethod}); }), "ms");
    Compare(ours, "a call", jdk25, false, 0.7);
    set({"--callers"});
    Compare(ours, "a call with its stack", jdk25, true, 0);
    set({"--callers", "off", "--values"});
    Compare(ours, "a call with its values", nullptr, false, 0);
    RequireNoDrops(pid);

    set({"--trace", "off"});
    Jvm untouched(with_agent, sandbox_);
    TimeInTurn({&ours, &untouched}, 10'000'000);
    PrintRatio("a call after the trace is removed", ours.nanoseconds, "ns", "never traced",
               untouched.nanoseconds, 1.05);
  }

 private:
  void Compare(Jvm& ours, const std::string& measure, const char* jdk25, bool with_stacks,
               double target) {
    const int calls = target != 0 ? 200'000 : 20'000;
    if (jdk25 == nullptr) {
      TimeInTurn({&ours}, calls);
      return PrintFigure(measure, ours.nanoseconds, "ns");
    }
    const std::string recording =
        fmt::format("-XX:StartFlightRecording:method-trace={},jdk.MethodTrace#stackTrace={}",
                    kMethod, with_stacks);
    Jvm theirs({std::string(jdk25) + "/bin/java", "-Xlog:jfr+startup=off", recording,
                "-XX:FlightRecorderOptions:repository=" + sandbox_.Path("jfr")},
               sandbox_);
    TimeInTurn({&ours, &theirs}, calls);
    if (target != 0) {
      return PrintRatio(measure, ours.nanoseconds, "ns", "JDK 25", theirs.nanoseconds, target);
    }
    PrintFigure(measure, ours.nanoseconds, "ns");
    PrintFigure(measure + ", in JDK 25's trace", theirs.nanoseconds, "ns");
  }

  // A dropped call would be a cheap one.
  void RequireNoDrops(const std::string& pid) {
    sandbox_.MustRun({"dump", pid, "-o", sandbox_.Path("calls.tfin")});
    const std::string summary =
        sandbox_.MustRun({"summary", sandbox_.Path("calls.tfin"), "--json"});
    if (summary.find("\"dropped\":0") == std::string::npos ||
        summary.find("jdk.MethodTrace") == std::string::npos) {
      throw std::runtime_error("not all calls were recorded: " + summary);
    }
  }

  Sandbox sandbox_;
};

}  // namespace
}  // namespace tailfin::bench

int main() try {
  using namespace tailfin;
  const char* const jdk25 = getenv("TAILFIN_BENCH_JDK25");
  bench::TraceBench bench;
  bench.Run(testing::JdkTool("java"), fmt::format("JDK {}", testing::JdkVersion()), jdk25);
  if (jdk25 != nullptr) bench.Run(std::string(jdk25) + "/bin/java", "JDK 25", jdk25);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
