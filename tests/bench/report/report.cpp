// How long a report of a million samples takes to write, to open and to answer a click.
#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "common/base/error.hpp"
#include "tests/bench/scoreboard.hpp"
#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/analysis/builder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

constexpr int kSamples = 1'000'000;
constexpr int kStacks = 200'000;
constexpr int kMethods = 20'000;

// As in a large service, each stack branches off an earlier one, and few samples share a stack.
void Record(const std::string& path, size_t stack_count) {
  std::mt19937 random(1);
  testing::Builder builder;
  builder.step = 600'000;
  std::vector<testing::Words> trunks{{"java.lang.Thread.run"}};
  std::vector<model::Id> stacks;
  while (stacks.size() < stack_count) {
    testing::Words frames = trunks[random() % trunks.size()];
    frames.resize(frames.size() - random() % std::min<size_t>(frames.size(), 4));
    for (size_t more = 1 + random() % 12; more > 0; --more) {
      const size_t method = random() % kMethods;
      frames.push_back(
          fmt::format("com.acme.part{}.Type{}.method{}", method / 500, method / 10, method));
    }
    stacks.push_back(builder.Stack(frames));
    if (trunks.size() < 20'000) trunks.push_back(std::move(frames));
  }
  for (int sample = 0; sample < kSamples; ++sample) {
    builder.On(fmt::format("worker-{}", random() % 64));
    builder.Cpu(stacks[random() % stack_count], 1,
                static_cast<model::Nanos>(9'900'000 + random() % 200'000));
  }
  builder.Save(path);
}

void Run() {
  const testing::Sandbox sandbox;
  const std::string page = sandbox.Path("report.html");
  Record(sandbox.Path("samples.tfin"), kStacks);
  Record(sandbox.Path("plain.tfin"), kStacks / 20);
  PrintHeading("A report of 1,000,000 samples in 200,000 stacks on 64 threads");
  PrintFigure("write it", WallSeconds([&] {
                sandbox.MustRun({"convert", sandbox.Path("samples.tfin"), "-o", page});
              }),
              "s");
  for (const auto& [label, file] : {std::pair("explain it", "samples.tfin"),
                                    {"explain as many in 10,000 stacks", "plain.tfin"}}) {
    const testing::Words command{"explain", sandbox.Path(file)};
    PrintRatio(label, WallSeconds([&] { sandbox.MustRun(command); }), "s", "the limit", 1, 1);
  }
  PrintFigure("its size", static_cast<double>(std::filesystem::file_size(page)) / (1 << 20), "MiB");

  std::vector<double> openings, inversions, windows;
  for (int run = 0; run < 3; ++run) {
    testing::Browser browser(sandbox.Path(fmt::format("chromium-{}", run)));
    openings.push_back(WallSeconds([&] { browser.Open(page); }));
    if (browser.Text("#facts").find("1,000,000") == std::string::npos) {
      throw Error("the report does not show every sample");
    }
    windows.push_back(WallSeconds([&] { browser.Drag("#timeline", 0.1, 0.9); }));
    inversions.push_back(WallSeconds([&] { browser.Click("#inverted"); }));
  }
  PrintRatio("open it in Chromium", Median(openings), "s", "the limit", 2, 1);
  PrintFigure("select a window", Median(windows), "s");
  PrintFigure("invert the graph", Median(inversions), "s");
}

}  // namespace
}  // namespace tailfin::bench

int main() try { tailfin::bench::Run(); } catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
