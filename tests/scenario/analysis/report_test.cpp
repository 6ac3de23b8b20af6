// The report, in a real browser with real input.
#include <gmock/gmock.h>

#include "common/base/text.hpp"
#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/analysis/builder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class Report : public ::testing::Test, public Sandbox {
 protected:
  void Show(const std::string& recording) {
    MustRun({"convert", recording, "-o", recording + ".html"});
    browser_.Open(recording + ".html");
  }

  std::string FrameAt(double across, int row) {
    browser_.Hover("#flame", across, row * 19 + 9);
    return browser_.Text("#tip");
  }

  std::string Hottest() { return browser_.Text("#methods tbody tr"); }

  Browser browser_{Path("chromium")};
};

TEST_F(Report, ShowsTheCoverageAndWarnsWhenItIsLow) {
  const auto record = [&](const std::string& name, int not_sampled) {
    Builder shop;
    shop.Cpu({"main"}, 100 - not_sampled).Cpu({"[not sampled]"}, not_sampled);
    shop.Event("tailfin.CpuCount", {{"cpuTime", model::kSecond},
                                    {"notSampled", not_sampled * 10 * model::kMillisecond},
                                    {"excluded", 0},
                                    {"sampler", "denied"}});
    return shop.Save(Path(name));
  };
  Show(record("good.tfin", 2));
  EXPECT_THAT(browser_.Text("#coverage-summary"), StartsWith("Coverage: 98% of 1"));
  Show(record("low.tfin", 50));
  EXPECT_THAT(browser_.Text("#coverage.notice summary"),
              ::testing::ContainsRegex("Coverage is low: only 50% of 1.*allow perf_event_open"));
  browser_.Click("#coverage-summary");
  EXPECT_THAT(browser_.Text("#coverage-processes"), StartsWith("41 shop: 50% of 1"));

  const std::string foreign = Builder().Cpu({"main"}, 100).Save(Path("foreign.tfin"));
  Show(foreign);
  EXPECT_THAT(browser_.Text("#coverage-summary"), StartsWith("Coverage is unknown"));
  EXPECT_THAT(MustRun({"summary", foreign}), HasSubstr("Coverage  unknown"));
}

TEST_F(Report, ZoomsSearchesInvertsAndFilters) {
  Builder shop;
  shop.Cpu({"a.Main.main", "a.Parser.parse", "a.Util.hash"}, 300);
  shop.On("worker").Cpu({"a.Main.main", "a.Writer.write"}, 500);
  shop.Cpu({"a.Main.main", "a.Writer.write", "a.Util.hash"}, 100);
  shop.Event("jdk.ObjectAllocationSample", {{"weight", 2048}}, {"a.Main.main", "a.Pool.grow"});
  shop.Lose(12, "the buffer was full").Save(Path("a.tfin"));
  Show(Builder(42, "cron").Cpu({"tick"}, 100).Save(Path("a.tfin")));

  EXPECT_THAT(browser_.Text("#facts"), StartsWith("CPU time 10 s Samples 1,000"));
  EXPECT_THAT(browser_.Text("#loss"), HasSubstr("12 events"));
  EXPECT_EQ(Hottest(), "a.Writer.write 5 s 50.0% 6 s 60.0%");
  EXPECT_EQ(FrameAt(0.5, 2), "a.Writer.write Total 6 s (60.0%) Self 5 s (50.0%)");

  browser_.Click("#flame", 0.1, 2 * 19 + 9);
  EXPECT_THAT(FrameAt(0.95, 2), StartsWith("a.Parser.parse Total 3 s"));
  browser_.Click("#unzoom");
  EXPECT_THAT(FrameAt(0.5, 2), StartsWith("a.Writer.write"));

  browser_.Click("#inverted");
  EXPECT_EQ(FrameAt(0.6, 1), "a.Util.hash Total 4 s (40.0%)");
  EXPECT_EQ(FrameAt(0.85, 2), "a.Writer.write Total 1 s (10.0%)");

  browser_.Type("#search", "HASH");
  EXPECT_EQ(browser_.Text("#matched"), "40.0% matched (4 s)");
  browser_.Type("#search", "/hash|write/");
  EXPECT_EQ(browser_.Text("#matched"), "90.0% matched (9 s)");
  browser_.Type("#search", "/(/");
  EXPECT_EQ(browser_.Text("#matched"), "Not a regular expression");

  browser_.Drag("#timeline", 0.15, 0.3);
  EXPECT_THAT(Hottest(), ::testing::MatchesRegex("a.Util.hash 1.3. s 100.0%.*"));
  browser_.Click("#all-time");
  browser_.Choose("#thread", "worker");
  EXPECT_EQ(Hottest(), "a.Writer.write 5 s 83.3% 6 s 100.0%");
  browser_.Choose("#process", "cron");
  EXPECT_EQ(Hottest(), "tick 1 s 100.0% 1 s 100.0%");
  browser_.Choose("#event", "Allocation");
  EXPECT_EQ(browser_.Text("#empty"), "Nothing in this selection.");
  browser_.Choose("#process", "All");
  EXPECT_THAT(Hottest(), StartsWith("a.Pool.grow 2 KiB"));
  EXPECT_EQ(browser_.Evaluate("performance.getEntriesByType('resource').length"), "0");
}

TEST_F(Report, ShowsTracedCallsBelowTheirCallers) {
  Builder shop;
  shop.Call("a.Svc.handle", model::kSecond).Call("a.Db.query", model::kSecond / 2);
  Show(shop.On("worker").Call("a.Job.run", model::kSecond / 4).Save(Path("calls.tfin")));
  const auto call_at = [&](double across, int row) {
    browser_.Hover("#calls", across, row * 17 + 8);
    return browser_.Text("#tip");
  };
  EXPECT_EQ(browser_.Text("#calls-note"), "3 traced calls");
  EXPECT_THAT(call_at(0.9, 1), StartsWith("a.Svc.handle 1 s"));
  EXPECT_THAT(call_at(0.4, 2), StartsWith("a.Db.query 500 ms"));
  EXPECT_THAT(call_at(0.1, 4), StartsWith("a.Job.run 250 ms"));
  browser_.Choose("#thread", "worker");
  EXPECT_THAT(call_at(0.1, 1), StartsWith("a.Job.run"));
}

TEST_F(Report, ComparesTwoRecordings) {
  Builder(1).Cpu({"main", "gone"}, 100).Cpu({"main", "parse"}, 400).Save(Path("base.tfin"));
  Builder(2).Cpu({"main", "parse"}, 1000).Save(Path("new.tfin"));
  EXPECT_EQ(Tailfin({"diff", Path("base.tfin"), Path("new.tfin"), "--fail-if", "cpu > +10%", "-o",
                     Path("diff.html")})
                .status,
            1);
  browser_.Open(Path("diff.html"));
  EXPECT_THAT(browser_.Text("#verdicts"), HasSubstr("Failed cpu > +10%"));
  EXPECT_EQ(Hottest(), "parse 10 s +6 s 10 s +6 s");
  EXPECT_EQ(FrameAt(0.1, 2), "parse Base 4 s (80.0%) New 10 s (100.0%) Change +6 s (+150.0%)");
  EXPECT_EQ(browser_.Evaluate("flame.getContext('2d').getImageData(500, 47, 1, 1).data.join()"),
            "250,112,104,255");
  browser_.Click("#base-widths");
  EXPECT_THAT(FrameAt(0.1, 2), StartsWith("gone Base 1 s"));
  browser_.Click("#shares");
  EXPECT_EQ(Hottest(), "gone 0 ≈−2 s 0 ≈−2 s");
  EXPECT_EQ(browser_.Text("#scaled"), "≈ base × 2.00");
  EXPECT_THAT(browser_.Text("#facts"), StartsWith("CPU time ≈10 s → 10 s"));
}

TEST_F(Report, ShowsDeepStacksAndAwkwardNames) {
  for (const size_t depth : {63, 65, 2048, 10000}) {
    Builder builder;
    Show(builder.Cpu(DeepStack(builder, depth)).Save(Path(std::to_string(depth) + ".tfin")));
    EXPECT_THAT(FrameAt(0.5, 1), StartsWith(depth > 2048 ? "[truncated]" : "main"));
    EXPECT_EQ(browser_.Evaluate("byId('flame-extent').offsetHeight / 19 - 1"),
              std::to_string(std::min<size_t>(depth, 2049)));
    const int height =
        std::stoi(browser_.Evaluate("byId('flame-scroller').scrollTop = 1e6; flame.clientHeight"));
    browser_.Hover("#flame", 0.5, height - 9);
    EXPECT_THAT(browser_.Text("#tip"), StartsWith("leaf"));
  }

  const Words names = AwkwardNames();
  Builder builder(41, names[2]);
  int samples = 20;
  for (const std::string& name : names)
    builder.On(name).Cpu({name}, samples--).Lose(1, name).Event(name, {});
  Show(builder.Save(Path("awkward.tfin")));
  for (size_t row = 0; row < names.size(); ++row) {
    EXPECT_THAT(browser_.Evaluate("methods.tBodies[0].rows[" + std::to_string(row) +
                                  "].cells[0].textContent"),
                StartsWith(ValidUtf8(names[row]).substr(0, 300)));
  }
  EXPECT_EQ(browser_.Text("#title"), names[2]);
  EXPECT_EQ(
      browser_.Evaluate("[typeof ran, document.images.length, document.scripts.length].join()"),
      "undefined,0,4");

  Show(Builder().Lose(0, "the daemon was killed").Save(Path("empty.tfin")));
  EXPECT_THAT(browser_.Text("#loss"), HasSubstr("1 gap of unknown size"));
  EXPECT_THAT(browser_.Text("#empty"), HasSubstr("no samples"));
}

}  // namespace
}  // namespace tailfin::testing
