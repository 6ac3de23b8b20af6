// What a jdk.jfr.Event costs its thread beside JFR, and how long an attach stops a large JVM. The
// JVMs take turns at batches of events, so that both meet the same machine. An argument chooses
// one part: cost or gaps.
#include <fmt/core.h>
#include <unistd.h>

#include <memory>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::BuildPath;
using testing::Child;
using testing::Sandbox;
using testing::Words;
using testing::operator+;

constexpr int kWarmUpBatches = 15;
constexpr int kBatches = 31;

class EventsBench {
 public:
  explicit EventsBench(std::string java) : java_(std::move(java)) {
    sandbox_.MustRun({"daemon", "start"});
  }

  void Cost() {
    // As in a service that has run for a while, no event is the first to touch a page of the heap.
    const Words warm_heap{"-Xms256m", "-Xmn16m", "-XX:+AlwaysPreTouch"};
    const auto ours = Start(warm_heap + Words{"-agentpath:" + BuildPath("lib/libtailfin.so")});
    const auto theirs = Start(warm_heap);
    theirs->Ask("start");
    constexpr int kPlain = 200'000;
    constexpr int kWithStack = 10'000;
    const auto compare = [&](const char* measure, const char* command, int events, double target) {
      const auto [time, their_time] =
          TimeInTurn(*ours, *theirs, fmt::format("{} {}", command, events));
      PrintRatio(measure, time, "ns", "JFR", their_time, target);
    };
    compare("an event with three fields", "time", kPlain, 0.5);
    compare("the same with a duration", "durations", kPlain, 0.5);
    compare("the same with a stack of 20 frames", "stacks", kWithStack, 1);

    // A dropped event would be a cheap one.
    sandbox_.MustRun({"dump", ours->pid_text(), "-o", sandbox_.Path("ours.tfin")});
    const std::string summary = sandbox_.MustRun({"summary", sandbox_.Path("ours.tfin"), "--json"});
    for (const auto& [name, size] :
         {std::pair("Request", 2 * kPlain), {"TracedRequest", kWithStack}}) {
      const std::string count =
          fmt::format("load.{}\":{}", name, size * (kWarmUpBatches + kBatches));
      if (summary.find(count) == std::string::npos) {
        throw std::runtime_error("not all events were recorded: " + summary);
      }
    }
  }

  // Situation A7.
  void Gaps() {
    const auto jvm = Start({"-XX:MetaspaceSize=256m"});
    for (const char* command : {"classes 100000", "load events.Traffic", "gc", "heartbeat"}) {
      jvm->Ask(command);
    }
    const auto longest_gap = [&](const std::function<void()>& work) {
      jvm->Ask("gap");
      work();
      usleep(300'000);
      return std::stod(jvm->Ask("gap"));
    };
    PrintFigure("100,000 classes: longest gap when left alone", longest_gap([] {}), "ms");
    const double attach = longest_gap([&] { sandbox_.MustRun({"attach", jvm->pid_text()}); });
    PrintRatio("100,000 classes: gap at attach", attach, "ms", "the limit", 20, 1);
    const double hooks = longest_gap([&] {
      sandbox_.MustRun({"set", jvm->pid_text(), "--events", "*"});
      testing::WaitUntil("the hooks are in", [&] { return jvm->Ask("traffic?") == "true"; });
    });
    PrintRatio("100,000 classes: gap for event hooks", hooks, "ms", "the limit", 20, 1);
    PrintFigure("100,000 classes: gap as JFR starts", longest_gap([&] { jvm->Ask("start"); }),
                "ms");
  }

 private:
  std::unique_ptr<Child> Start(const Words& options) const {
    auto jvm = std::make_unique<Child>(Words{java_, "-Djava.io.tmpdir=" + sandbox_.Path(""), "-cp",
                                             BuildPath("tests/events.jar")} +
                                           options + Words{"events.Commands"},
                                       sandbox_.Environment());
    jvm->ReadLine();
    return jvm;
  }

  static std::pair<double, double> TimeInTurn(Child& ours, Child& theirs,
                                              const std::string& command) {
    std::vector<double> times[2];
    for (int batch = -kWarmUpBatches; batch < kBatches; ++batch) {
      for (const int index : {0, 1}) {
        const double time = std::stod((index == 0 ? ours : theirs).Ask(command));
        if (batch >= 0) times[index].push_back(time);
        usleep(20'000);  // Each recorder's background work is not to slow down the other JVM.
      }
    }
    return {Median(times[0]), Median(times[1])};
  }

  Sandbox sandbox_;
  std::string java_;
};

void Run(const std::string& java, const std::string& label, std::string_view part) {
  PrintHeading("Java events on " + label);
  EventsBench bench(java);
  if (part != "gaps") bench.Cost();
  if (part != "cost") bench.Gaps();
}

}  // namespace
}  // namespace tailfin::bench

int main(int argc, char** argv) try {
  using namespace tailfin;
  const std::string_view part = argc > 1 ? argv[1] : "";
  bench::Run(testing::JdkTool("java"), fmt::format("JDK {}", testing::JdkVersion()), part);
  if (const char* const jdk25 = getenv("TAILFIN_BENCH_JDK25")) {
    bench::Run(std::string(jdk25) + "/bin/java", "JDK 25", part);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
