// The gate and `watch`, on real programs.
#include <gmock/gmock.h>

#include <csignal>

#include "tests/scenario/analysis/browser.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

class Live : public ::testing::Test, public Sandbox {
 protected:
  std::string Record(const std::string& name, int percent) {
    MustRun({"run", "--cpu", "1ms", "-o", Path(name), "--", BuildPath("programs/regression"), "20",
             std::to_string(percent)});
    return Path(name);
  }

  Words Watch(const Child& target, const Words& flags) const {
    return Words{BuildPath("bin/tailfin"), "watch", target.pid_text(), "--interval", "10ms"} +
           flags;
  }
};

TEST_F(Live, TheGateTellsARegressionFromNoise) {
  for (int round = Scale("TAILFIN_TEST_COMPARISONS", 3); round > 0; --round) {
    const std::string base = Record("base.tfin", 100);
    const auto compare = [&](int percent) {
      return Tailfin({"diff", base, Record("new.tfin", percent), "--fail-if",
                      "cpu(Parser::Parse) > +10%", "--markdown", Path("summary.md")});
    };
    const Outcome same = compare(100);
    EXPECT_EQ(same.status, 0) << "a false alarm: " << same;
    const Outcome slower = compare(130);
    EXPECT_EQ(slower.status, 1) << "a miss: " << slower;
    EXPECT_THAT(*ReadWholeFile(Path("summary.md")), HasSubstr("| `Parser::Parse"));
  }
}

TEST_F(Live, WatchShowsEachEventOnceAcrossRotations) {
  MustRun({"daemon", "start", "--rotate", "30ms"});
  Child emitter({BuildPath("programs/emitter")}, Environment());
  ASSERT_EQ(emitter.Ask("ticks 5"), "5");
  Child watch(Words{"bash", "-c", R"(exec "$@" 2>&1)", "-"} +
                  Watch(emitter, {"--events", "Tick", "--json"}),
              Environment());
  ASSERT_THAT(watch.ReadLine(), HasSubstr("watching"));
  int next = 5;
  for (int round = 0; round < 40; ++round) {
    ASSERT_EQ(emitter.Ask("ticks 20"), "20");
    for (int event = 0; event < 20; ++event) {
      ASSERT_EQ(JsonAt(watch.ReadLine(), "/fields/number"), std::to_string(next++));
    }
  }
  ASSERT_EQ(emitter.Ask("ticks 1"), "1");
  emitter.Kill();
  EXPECT_EQ(JsonAt(watch.ReadLine(), "/fields/number"), std::to_string(next));
  EXPECT_THAT(watch.ReadLine(), HasSubstr("no longer recorded"));
  EXPECT_EQ(watch.Finish().status, 0);
}

TEST_F(Live, WatchShowsHotMethodsUntilInterrupted) {
  MustRun({"daemon", "start"});
  Child busy({BuildPath("programs/regression"), "1000000", "100"},
             Environment() + Words{"LD_PRELOAD=" + BuildPath("lib/libtailfin.so")});
  WaitUntil("it is recorded",
            [&] { return MustRun({"ls"}).find("regression") != std::string::npos; });
  Child watch(Watch(busy, {}), Environment());
  WaitUntil("its hot function shows", [&] {
    for (std::string line; !(line = watch.ReadLine()).empty();) {
      if (line.find("Parser::Parse") != std::string::npos) return true;
    }
    return false;
  });
  watch.Signal(SIGINT);
  EXPECT_EQ(watch.Finish().status, 0);

  const Outcome stranger = Tailfin({"watch", std::to_string(getpid())});
  EXPECT_EQ(stranger.status, 3);
  EXPECT_THAT(stranger.err, HasSubstr("tailfin attach"));
}

}  // namespace
}  // namespace tailfin::testing
