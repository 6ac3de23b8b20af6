// How long after its threshold a hanging call is in a snapshot on disk.
#include <fmt/core.h>

#include <stdexcept>

#include "proto/control.pb.h"
#include "tests/bench/scoreboard.hpp"
#include "tests/scenario/triggers/shop.hpp"
#include "tests/support/events.hpp"

namespace tailfin::bench {
namespace {

using namespace tailfin::testing;

constexpr int kHangs = 20;
constexpr int kEarlierCalls = 1000;
constexpr model::Nanos kThreshold = 50 * model::kMillisecond;

// It looks at the snapshot's own file, since asking the daemon would make it hurry.
model::Nanos AwaitOpenCalls(const std::string& path) {
  const model::Nanos deadline = model::Now() + 30 * model::kSecond;
  for (control::Snapshot snapshot; model::Now() < deadline; usleep(500)) {
    if (snapshot.ParseFromString(ReadWholeFile(path).value_or("")) &&
        !snapshot.stream().open_calls().empty()) {
      return model::Now();
    }
  }
  throw std::runtime_error(path + " has no open call");
}

model::Nanos StartOfOpenCall(const Recording& snapshot) {
  const std::vector<Event> calls = snapshot.OfType("jdk.MethodTrace");
  const auto open =
      std::ranges::find_if(calls, [](const Event& call) { return call.Number("unfinished") != 0; });
  if (open == calls.end() || calls.size() <= kEarlierCalls) {
    throw std::runtime_error("the snapshot lacks the open call, or those before it");
  }
  return open->start;
}

void Measure(const std::string& language) {
  const Sandbox sandbox;
  sandbox.MustRun({"daemon", "start"});
  const std::unique_ptr<Child> shop = StartShop(sandbox, language == "Java");
  sandbox.MustRun({"set", shop->pid_text(), "--trace", "shop::Shop::work", "--callers", "--trigger",
                   "shop::Shop::serve > 50ms --cooldown 0 --after 1h"});
  std::vector<double> delays;
  for (int hang = 1; hang <= kHangs; ++hang) {
    const std::string id = fmt::format("s{}", hang);
    shop->Ask(fmt::format("work {}", kEarlierCalls));
    shop->Ask("hang 0");
    const model::Nanos saved = AwaitOpenCalls(sandbox.Path("home/snapshots/" + id + "/snapshot"));
    sandbox.MustRun({"dump", id, "-o", sandbox.Path("hang.tfin")});
    const model::Nanos start = StartOfOpenCall(Recording::Load(sandbox.Path("hang.tfin")));
    delays.push_back(static_cast<double>(saved - start - kThreshold) / model::kMillisecond);
    shop->Ask("release 0");
  }
  PrintFigure(language + ": threshold to snapshot, median", Median(delays), "ms");
  PrintRatio(fmt::format("{}: the same, slowest of {}", language, kHangs), Quantile(delays, 1),
             "ms", "the limit", 200, 1);
}

}  // namespace
}  // namespace tailfin::bench

int main() try {
  tailfin::bench::PrintHeading("A call that hangs");
  for (const char* language : {"Java", "Native"}) tailfin::bench::Measure(language);
} catch (const std::exception& error) {
  fprintf(stderr, "%s\n", error.what());
  return 1;
}
