#include "tests/scenario/runtimes/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

constexpr const char* kGoProgram = R"(package main
import ("crypto/sha256"; "syscall")
var sink int
func mix(x int) int { return x*x%7 + x/3%11 }
//go:noinline
func score() { for i := 0; i < 1000000; i++ {
  sink += mix(i) } }
//go:noinline
func digest(b []byte) { sha256.Sum256(b) }
func until(millis int64, work func()) {
  for used := (syscall.Rusage{}); used.Utime.Nano() < millis*1e6; syscall.Getrusage(0, &used) { work() } }
func main() {
  until(300, score)
  page := make([]byte, 1<<20)
  until(600, func() { digest(page) })
}
)";

// TAILFIN_TEST_GO names another `go` than Debian's.
class Go : public RuntimeTest, public WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Go, Values("-ldflags='-s -w'", "-buildmode=pie -ldflags='-s -w'"));

TEST_P(Go, AStrippedProgramHasNamesLinesAndWholeStacks) {
  Write("main.go", kGoProgram);
  // The library is compiled once for all runs of the tests.
  Build("GOPROXY=off GOTOOLCHAIN=local GOCACHE='" + BuildPath("go-cache") +
        "' \"${TAILFIN_TEST_GO:-/usr/bin/go}\" build " + GetParam() + " -o shop main.go");
  const Samples samples = Record({"--cpu", "4ms"}, {Path("shop")}).OfType("jdk.ExecutionSample");
  EXPECT_GT(ShareWith(samples,
                      {"main.score", "main.until", "main.main", "runtime.main", "runtime.goexit"}),
            0.3);
  // That assembly takes the frame pointer for its own use.
  EXPECT_GT(
      ShareWith(samples, {"crypto/*sha256.block*", "main.digest", "main.main", "runtime.goexit"}),
      0.3);
  EXPECT_LT(ShareOf(samples, [](const Event& sample) { return sample.truncated; }), 0.03);
  EXPECT_GT(ShareWith(samples, {"main.mix", "main.score"}), 0.1) << "it is inlined";
  for (const Event& sample : samples) {
    if (!sample.HasFrame("main.mix")) continue;
    EXPECT_EQ(std::pair(LineOf(sample, "main.mix"), LineOf(sample, "main.score")), std::pair(4, 7));
  }
}

class Node : public RuntimeTest {
 protected:
  Samples Run(const Words& options) {
    Write("shop.js",
          R"(function score(n) { let t = 0; for (let i = 0; i < n; i++) t += i * i % 7; return t; }
      while (process.cpuUsage().user < 600000) score(100000);
      console.log(process.pid);)");
    // It leaves a log in its working folder, and its map in /tmp.
    const Recording recording =
        Record({"--cpu", "4ms"}, Words{"env", "-C", Path(""), "node"} + options + Words{"shop.js"});
    unlink(("/tmp/perf-" + std::to_string(std::stoi(run_.out)) + ".map").c_str());
    return recording.OfType("jdk.ExecutionSample");
  }
};

TEST_F(Node, AFunctionHasOneNameInEveryTier) {
  const Samples samples = Run({"--perf-basic-prof", "--interpreted-frames-native-stack"});
  EXPECT_GT(ShareWith(samples, {"shop.score", "shop.(anonymous:1)"}), 0.4);
  EXPECT_EQ(ShareOf(samples,
                    [](const Event& one) {
                      return one.HasFrame("*score*") != one.HasFrame("shop.score");
                    }),
            0);
  EXPECT_EQ(Tailfin({"check", file_, "--fail-if", "share(score) > 10%"}).status, 1);
}

TEST_F(Node, WithoutAPerfMapTheFramesSayHowToGetOne) {
  const Samples samples = Run({});
  EXPECT_GT(ShareWith(samples, {"[JavaScript: start node with --perf-basic-prof]"}), 0.4);
  EXPECT_EQ(ShareWith(samples, {"[unknown]"}), 0);
}

}  // namespace
}  // namespace tailfin::testing
