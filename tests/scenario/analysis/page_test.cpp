// The report's findings, windows, address and keys, in a real browser with real input.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/analysis/builder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using model::kMillisecond;
using model::kSecond;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

class Page : public ::testing::Test, public Sandbox {
 protected:
  void Show(const std::string& recording) {
    MustRun({"convert", recording, "-o", recording + ".html"});
    browser_.Open(recording + ".html");
  }

  // Ten seconds. From the fourth on, `web` waits for a lock that `batch` holds while it sleeps.
  std::string Shop() {
    const Words request{"a.HttpServlet.service", "a.Shop.pay"};
    Builder shop;
    shop.On("web").Cpu({"a.Main.main", "a.Parser.parse", "a.Util.hash"}, 200);
    shop.Cpu({"a.Main.main", "a.Writer.write", "a.Util.hash"}, 100);
    shop.Wait(request, 3 * kSecond, "lock", "batch").At(6 * kSecond);
    shop.Cpu({"a.Main.main", "a.Writer.write"}, 400);
    shop.On("batch")
        .At(3 * kSecond)
        .Wait({"a.Job.run", "a.Job.close", "a.Job.nap"}, 3 * kSecond, "sleep");
    shop.On("spare").At(0).Wait({"java.util.concurrent.ThreadPoolExecutor.getTask"}, 10 * kSecond,
                                "condition");
    shop.On("web")
        .At(kSecond)
        .Allocate({"a.Main.main", "a.Pool.grow"}, "a.Page", 3072)
        .Pause(kSecond / 10);
    shop.On("batch")
        .At(8 * kSecond)
        .Allocate({"a.Job.run", "a.Pool.grow"}, "a.Row", 1024)
        .Pause(kSecond / 20);
    return shop.Save(Path("shop.tfin"));
  }

  std::string FrameAt(double across, int row) {
    browser_.Hover("#flame", across, row * 19 + 9);
    return browser_.Text("#tip");
  }
  void Tab(const std::string& title) {
    browser_.Evaluate(fmt::format(
        "[...byId('tabs').children].forEach((tab) => tab.id = 'tab-' + tab.textContent); 0"));
    browser_.Click("#tab-" + title);
  }
  std::string Rows(const std::string& table) { return browser_.Text(table + " tbody"); }
  std::string Event() { return browser_.Evaluate("byId('event').selectedOptions[0].text"); }
  void ShowAllCpuTime() {
    browser_.Choose("#event", "CPU");
    browser_.Click("#all-time");
    browser_.Press("Escape");
  }

  Browser browser_{Path("chromium")};
};

TEST_F(Page, OpensOnTheFirstProblemWithTheViewThatProvesIt) {
  Show(Shop());
  EXPECT_EQ(browser_.Text("#headline"), "1 problem");
  EXPECT_THAT(browser_.Text("#problems [aria-pressed=true]"),
              MatchesRegex("LOCK Thread web waited for the lock a.Ledger in a.Shop.pay.* "
                           "Its holder, batch, waited asleep in a.Job.nap.*"));
  EXPECT_EQ(Event(), "Wall time");
  EXPECT_EQ(browser_.Text("#window"), "3 s to 6 s");
  EXPECT_EQ(browser_.Text("#matched"), "50.0% matched (3 s)");
  EXPECT_EQ(Rows("#callers"), "a.HttpServlet.service 3 s 100.0%");
  browser_.Click("#idle");
  EXPECT_EQ(browser_.Text("#matched"), "33.3% matched (3 s)");

  EXPECT_EQ(browser_.Evaluate("byId('tracks').ariaLabel"), "CPU, Waiting, GC pauses");
  const auto lane_at = [&](double across, int lane) {
    browser_.Hover("#tracks", across, 3 * 34 + lane * 15 + 7);
    return browser_.Text("#tip");
  };
  EXPECT_THAT(lane_at(0.1, 0), MatchesRegex("web .* Running .*"));
  EXPECT_THAT(lane_at(0.45, 0), MatchesRegex("web .* Waiting for a lock .*"));
  EXPECT_THAT(lane_at(0.45, 1), MatchesRegex("batch .* Waiting 4.*"));

  browser_.Click("#notes-summary");
  browser_.Evaluate(
      "[...byId('note-list').querySelectorAll('button')]"
      ".find((one) => one.textContent.startsWith('hot')).id = 'hot'");
  browser_.Click("#hot");
  EXPECT_EQ(Event(), "CPU time");
  EXPECT_EQ(browser_.Text("#method-name"), "a.Writer.write");
}

TEST_F(Page, AWindowHasItsPartOfALongWaitPauseOrCall) {
  Builder shop;
  shop.step = 0;
  shop.Wait({"a.Main.main", "a.Db.open", "a.Db.read"}, kSecond, "disk").Pause(kSecond);
  Show(shop.Call("a.Svc.handle", kSecond).Save(Path("long.tfin")));
  browser_.Drag("#timeline", 0.5, 0.53);
  EXPECT_THAT(browser_.Text("#facts"), MatchesRegex("Wall time (30|29.[89]|30.[12]) ms .*"));
  Tab("GC");
  EXPECT_THAT(Rows("#tab"), MatchesRegex("Pause Full (30|29.[89]|30.[12]) ms 1 1 s"));
  browser_.Choose("#event", "jdk.MethodTrace");
  EXPECT_THAT(browser_.Text("#facts"), MatchesRegex("Time in events (30|29.[89]|30.[12]) ms .*"));
  for (const double across : {0.01, 0.5, 0.95}) {
    browser_.Hover("#timeline", across, 20);
    EXPECT_THAT(browser_.Text("#tip"), HasSubstr(" 1 s a second"));
  }
}

TEST_F(Page, TablesFollowTheSelectionAndARowLeadsToExactlyItsStacks) {
  Show(Shop());
  ShowAllCpuTime();
  Tab("Allocation");
  EXPECT_EQ(Rows("#tab"), "a.Pool.grow a.Page 3 KiB 75.0% 1 a.Pool.grow a.Row 1 KiB 25.0% 1");
  browser_.Click("#tab tbody tr:last-child");
  EXPECT_EQ(browser_.Text("#matched"), "100.0% matched (1 KiB)");
  EXPECT_THAT(FrameAt(0.1, 1), StartsWith("a.Job.run"));
  browser_.Click("#ungroup");
  browser_.Choose("#thread", "web");
  EXPECT_EQ(Rows("#tab"), "a.Pool.grow a.Page 3 KiB 100.0% 1");
  browser_.Choose("#thread", "All");
  browser_.Drag("#timeline", 0.7, 0.9);
  EXPECT_EQ(Rows("#tab"), "a.Pool.grow a.Row 1 KiB 100.0% 1");
  Tab("GC");
  EXPECT_EQ(Rows("#tab"), "Pause Full 50 ms 1 50 ms");
  Tab("Waits");
  EXPECT_EQ(browser_.Text("#tab-note"), "Nothing in this selection");
}

TEST_F(Page, TheAddressHoldsTheViewAndBackUndoesAStep) {
  Show(Shop());
  ShowAllCpuTime();
  const auto view = [&] {
    return browser_.Text("#facts") + Rows("#methods") + browser_.Text("#matched") + Event() +
           browser_.Evaluate("[byId('thread').value, byId('search').value, location.hash].join()");
  };
  std::vector<std::string> views{view()};
  browser_.Choose("#thread", "web");
  views.push_back(view());
  browser_.Type("#search", "hash");
  views.push_back(view());
  browser_.Choose("#event", "Allocation");
  views.push_back(view());
  for (const int at : {2, 1, 0}) {
    browser_.Go(-1);
    EXPECT_EQ(view(), views[at]);
  }
  browser_.Go(2);
  EXPECT_EQ(view(), views[2]);
  browser_.Reload();
  EXPECT_EQ(view(), views[2]);
  browser_.Evaluate("location.hash = 'measure=99&threads=[7,\"x\"]&window=[5&search=4'; 0");
  browser_.Reload();
  EXPECT_THAT(views[0], StartsWith(browser_.Text("#facts") + Rows("#methods")));
}

TEST_F(Page, KeysMoveOnZoomAndSelect) {
  Show(Shop());
  ShowAllCpuTime();
  const auto focused = [&] {
    return browser_.Evaluate("document.activeElement.cells[0].textContent");
  };
  browser_.Evaluate("byId('methods').tBodies[0].rows[0].focus(); 0");
  browser_.Press("Tab");
  EXPECT_EQ(focused(), "a.Util.hash");
  browser_.Press("Enter");
  EXPECT_EQ(focused(), "a.Util.hash");
  EXPECT_EQ(Rows("#callers"), "a.Parser.parse 2 s 66.7% a.Writer.write 1 s 33.3%");

  browser_.Evaluate("byId('flame').focus(); 0");
  for (const char* key : {"ArrowDown", "ArrowDown", "ArrowLeft", "Enter"}) browser_.Press(key);
  EXPECT_THAT(FrameAt(0.95, 2), StartsWith("a.Parser.parse"));
  browser_.Evaluate("byId('timeline').focus(); 0");
  for (const char* key : {"+", "ArrowRight"}) browser_.Press(key);
  EXPECT_EQ(browser_.Text("#window"), "5 s to 10 s");
}

TEST_F(Page, InvertingAZoomShowsTheCallersOfThatMethod) {
  Show(Shop());
  ShowAllCpuTime();
  browser_.Click("#flame", 0.1, 3 * 19 + 9);
  browser_.Click("#inverted");
  EXPECT_EQ(FrameAt(0.5, 1), "a.Util.hash Total 3 s (100.0%)");
  EXPECT_EQ(FrameAt(0.9, 2), "a.Writer.write Total 1 s (33.3%)");
  browser_.Click("#top-down");
  EXPECT_THAT(FrameAt(0.9, 2), StartsWith("a.Parser.parse"));
}

TEST_F(Page, SearchTakesPatternsAndTheHeatMapAndCallsSelect) {
  Builder().On("web").At(2 * kSecond).Call("a.Svc.handle", kSecond).Save(Path("shop.tfin"));
  Show(Shop());
  ShowAllCpuTime();
  for (const auto& [pattern, matched] : {std::pair("Parser.*", "28.6% matched (2 s)"),
                                         {"Util::hash,!Writer.*", "28.6% matched (2 s)"},
                                         {"Parser.*, Writer.w*e", "100.0% matched (7 s)"},
                                         {"arser.*", "No match"}}) {
    browser_.Type("#search", pattern);
    EXPECT_EQ(browser_.Text("#matched"), matched) << pattern;
  }
  browser_.Click("#heat-switch");
  browser_.Click("#heat", 0.01, 147);
  EXPECT_EQ(browser_.Text("#window"), "0 ms to 40.108 ms");
  browser_.Click("#calls", 0.25, 17 + 8);
  EXPECT_EQ(browser_.Text("#window"), "2.01 s to 3.01 s");
  EXPECT_THAT(browser_.Evaluate("byId('thread').selectedOptions[0].text"), StartsWith("web"));
}

TEST_F(Page, ANarrowDarkPageKeepsTheEndsOfNamesAndSpillsNothing) {
  browser_.SetWidth(800);
  browser_.UseDarkColors();
  const std::string name = "com." + std::string(150, 'x') + ".Parser.parse";
  Builder shop;
  Show(shop.Cpu({"a.Main.main", name}, 100).Allocate({name}, name, 1).Save(Path("narrow.tfin")));
  EXPECT_EQ(browser_.Evaluate(R"([...document.querySelectorAll("td.name")].every((cell) => {
    const [text, box] = [cell.firstChild.getBoundingClientRect(), cell.getBoundingClientRect()];
    return text.right <= box.right && text.right > box.left + 30;
  }) && document.body.scrollWidth <= innerWidth)"),
            "true");
  browser_.Type("#search", "parse");
  EXPECT_EQ(browser_.Evaluate(
                "flame.getContext('2d').getImageData(0, 19, 100, 18).data"
                ".some((value, at, all) => at % 4 == 3 && value > 200 && all[at - 1] > 200)"),
            "true");
}

TEST_F(Page, ShowsProcessesAsATreeAndTheLinesOfAMethod) {
  for (const auto& [pid, parent, name, samples] :
       {std::tuple(7, 1, "make", 10), {8, 7, "sh", 20}, {9, 8, "cc", 40}, {10, 7, "ld", 30}}) {
    Builder process(pid, name);
    process.Cpu({"main"}, samples).Event("tailfin.ProcessEnd", {{"parent", parent}});
    process.Save(Path("build.tfin"));
  }
  Show(Path("build.tfin"));
  EXPECT_EQ(Rows("#processes"),
            "make (7) 100 ms 1 s 100.0% └ sh (8) 200 ms 600 ms 60.0% └ cc (9) 400 ms 400 ms 40.0% "
            "└ ld (10) 300 ms 300 ms 30.0%");
  browser_.Click("#processes tbody tr:last-child");
  browser_.Click("#methods tbody tr");
  EXPECT_EQ(Rows("#lines"), "7 300 ms 100.0%");

  MustRun({"run", "-o", Path("real.html"), "--", "sh", "-c", "sleep 0.3; true"});
  browser_.Open(Path("real.html"));
  EXPECT_THAT(Rows("#processes"), MatchesRegex("sh .*└ sleep .*"));
}

TEST_F(Page, SaysWhatTheRecordingLacks) {
  Builder jvm;
  jvm.Cpu({"main"}, 100).Event("jdk.JVMInformation", {}).Event("jdk.ThreadStart", {});
  const std::string file = jvm.Save(Path("cut.tfin"));
  Builder(41, "shop").On("renamed").Cpu({"main"}, 100).Save(file);
  std::filesystem::resize_file(file, std::filesystem::file_size(file) - 9);
  EXPECT_EQ(Tailfin({"convert", file, "-o", file + ".html"}).status, 1);
  browser_.Open(file + ".html");
  EXPECT_THAT(browser_.Text("#loss"), HasSubstr("Data was lost"));
  EXPECT_EQ(browser_.Text("#tab-note"), "The recording has no garbage collection");
  EXPECT_EQ(browser_.Evaluate("byId('event').length"), "1");
}

TEST_F(Page, HasTheFiguresOfViewForRandomWindows) {
  const std::string file = Shop();
  Show(file);
  const int64_t tick = std::stoll(browser_.Evaluate("JSON.parse(byId('header').textContent).tick"));
  std::mt19937 random(17);  // NOLINT(cert-msc32-c,cert-msc51-cpp): A failure must repeat.
  for (int round = 0; round < 12; ++round) {
    const bool is_wall = round % 2 == 1;
    const int64_t from = static_cast<int64_t>(random() % (5 * kSecond / tick));
    const int64_t to = 4 * kSecond / tick + from;
    browser_.Evaluate(fmt::format("location.hash = 'measure={}&idle=true&window=[{},{}]'; 0",
                                  is_wall ? 1 : 0, from, to));
    browser_.Reload();
    const auto time = [&](int64_t ticks) { return std::to_string((kBegin / tick + ticks) * tick); };
    const std::string top = MustRun({"view", "hot-methods", file, "--by", is_wall ? "wall" : "cpu",
                                     "--from", time(from), "--to", time(to), "--json"});
    browser_.Type("#search", '"' + JsonAt(top, "/0/method") + '"');
    const std::string note = browser_.Text("#method-note");
    const double shown = std::stod(note.substr(note.find("self ") + 5)) *
                         (note.ends_with(" ms") ? kMillisecond : kSecond);
    EXPECT_NEAR(shown / std::stod(JsonAt(top, "/0/self")), 1, 0.005) << note << ' ' << from;
  }
}

}  // namespace
}  // namespace tailfin::testing
