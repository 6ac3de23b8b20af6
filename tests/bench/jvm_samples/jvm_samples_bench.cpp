// How many CPU samples of javac are usable, and where the walks of the others ended.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "tests/bench/scoreboard.hpp"
#include "tests/support/events.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::bench {
namespace {

using testing::Event;
using testing::Words;
using testing::operator+;

constexpr size_t kCausesShown = 8;

// A walk that went astray could end without a mark, so the first frame is checked too: it is
// javac's own, or the C library's while the thread starts the JVM or loads that class.
bool IsUsable(const Event& sample) {
  if (sample.stack.empty() || sample.truncated) return false;
  if (std::ranges::count(sample.stack, "[unknown]") != 0) return false;
  return sample.stack.back() == "com.sun.tools.javac.Main.main" || !sample.HasFrame("com.sun.*");
}

std::string CauseOf(const Event& sample) {
  return fmt::format("{}, {}", sample.fields.at("mode"),
                     sample.stack.empty() ? "no frame" : "ends at " + sample.stack.back());
}

testing::Recording RecordJavac(const std::string& jdk) {
  const testing::Sandbox sandbox;
  const Words compile{testing::SourcePath("tests/programs/java/compile-jdk.sh"),
                      sandbox.Path("work"), "java.xml"};
  MustRun(compile, {"JAVA_HOME=" + jdk, "UNPACK_ONLY=1"});
  sandbox.MustRun({"daemon", "start"});
  testing::Child javac(
      compile, sandbox.Environment() +
                   Words{"JAVA_HOME=" + jdk, "JAVAC_OPTIONS=-J-agentpath:" +
                                                 testing::BuildPath("lib/libtailfin.so=cpu=1ms")});
  const std::string pid = javac.pid_text();
  if (const testing::Outcome outcome = javac.Finish(); outcome.status != 0) {
    throw std::runtime_error("javac failed: " + outcome.err);
  }
  sandbox.MustRun({"dump", pid, "-o", sandbox.Path("javac.tfin")});
  return testing::Recording::Load(sandbox.Path("javac.tfin"));
}

void Run(const std::string& jdk, const std::string& label) {
  PrintHeading("Samples of javac on " + label);
  const testing::Recording recording = RecordJavac(jdk);
  auto samples = static_cast<double>(recording.dropped);
  double unusable = samples;
  std::map<std::string, int> causes;
  for (const Event& event : recording.events) {
    if (event.thread != "main" || event.type != "jdk.ExecutionSample") continue;
    ++samples;
    if (IsUsable(event)) continue;
    ++unusable;
    ++causes[CauseOf(event)];
  }
  if (samples == 0) throw std::runtime_error("javac's thread has no samples");
  PrintFigure("samples of its Java thread", samples, "");
  PrintRatio("those dropped, cut short or astray", 100 * unusable / samples, "%", "the limit", 1,
             1);
  std::vector<std::pair<std::string, int>> commonest(causes.begin(), causes.end());
  std::ranges::sort(commonest, std::greater(), &std::pair<std::string, int>::second);
  commonest.resize(std::min(commonest.size(), kCausesShown));
  for (const auto& [cause, count] : commonest) fmt::print("  {:6} {}\n", count, cause);
}

}  // namespace
}  // namespace tailfin::bench

int main() try {
  using namespace tailfin;
  bench::Run(std::filesystem::path(testing::JdkTool("javac")).parent_path().parent_path(),
             fmt::format("JDK {}", testing::JdkVersion()));
  if (const char* const jdk25 = getenv("TAILFIN_BENCH_JDK25")) bench::Run(jdk25, "JDK 25");
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
