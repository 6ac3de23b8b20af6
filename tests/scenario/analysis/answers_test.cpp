// `view`, `query`, `check` and `diff`, on recordings whose every figure is known.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "common/base/text.hpp"
#include "tests/scenario/analysis/browser.hpp"
#include "tests/scenario/analysis/builder.hpp"
#include "tests/support/sandbox.hpp"

namespace tailfin::testing {
namespace {

using model::kMillisecond;
using ::testing::HasSubstr;
using ::testing::Not;

class Answers : public ::testing::Test, public Sandbox {
 protected:
  std::string Save(Builder& builder) {
    return builder.Save(Path(std::to_string(++files_) + ".tfin"));
  }

  // `percent` scales all that Parser.parse and Svc.handle cost.
  std::string Shop(int percent = 100) {
    Builder shop;
    shop.Cpu({"a.Main.main", "a.Parser.parse", "a.Parser.parse", "a.Util.hash"}, 6 * percent);
    shop.On("worker").Cpu({"a.Main.main", "ns::Printer::print(int, char)"}, 400);
    for (int call = 1; call <= 1000; ++call)
      shop.Call("a.Svc.handle", call * kMillisecond * percent / 1000);
    for (int sample = 0; sample < 4 * percent; ++sample) {
      shop.Event("jdk.ObjectAllocationSample", {{"weight", 1024}}, {"a.Main.main", "a.Pool.grow"});
    }
    shop.Event("app.Retry", {{"status", 503}, {"time", "noon"}}).Lose(12, "the buffer was full");
    return Save(shop);
  }

  std::string Ask(const std::string& file, const std::string& sql,
                  const std::string& pointer = "") {
    return JsonAt(MustRun({"query", file, sql, "--json"}), pointer);
  }

  void ExpectStatus(const Words& arguments, int status, const std::string& text) {
    const Outcome outcome = Tailfin(arguments);
    EXPECT_EQ(outcome.status, status) << arguments.back() << '\n' << outcome;
    EXPECT_THAT(outcome.out + outcome.err, HasSubstr(text)) << arguments.back();
  }

  std::string XmlAt(const std::string& path) {
    const Outcome outcome = RunCommand({"xmllint", "--xpath", path, Path("junit.xml")});
    EXPECT_EQ(outcome.status, 0) << outcome;
    return outcome.out.substr(0, outcome.out.find_last_not_of('\n') + 1);
  }

  int files_ = 0;
};

TEST_F(Answers, ViewsGiveTheKnownFigures) {
  const std::string shop = Shop();
  const auto view = [&](const Words& words, const std::string& pointer) {
    return JsonAt(
        MustRun(Words{"view", words[0], shop, "--json"} + Words(words.begin() + 1, words.end())),
        pointer);
  };
  EXPECT_EQ(view({"hot-methods"}, "/0/method"), "a.Util.hash");
  EXPECT_EQ(view({"Hot_Methods", "--method", "Parser::parse"}, "/0/total"), "6000000000");
  EXPECT_EQ(view({"hot-methods", "--by", "alloc"}, "/0/self"), "409600");
  EXPECT_EQ(view({"hot-methods", "--thread", "worker"}, "/0/selfShare"), "1");
  EXPECT_EQ(view({"callers", "--method", "Printer::print"}, "/0/caller"), "a.Main.main");
  EXPECT_EQ(view({"callees", "--method", "main"}, "/0/callee"), "a.Parser.parse");
  EXPECT_EQ(view({"threads"}, "/1/total"), "4000000000");
  EXPECT_EQ(view({"latency"}, "/0/p99"), "99000000");
  EXPECT_EQ(view({"slowest-calls"}, "/1/duration"), "99900000");
  EXPECT_EQ(view({"losses"}, "/0/events"), "12");
  ExpectStatus({"view", "hot-methods", shop}, 0, "lost 12 events");
  ExpectStatus({"view", "hot-methods", shop, "--by", "wall"}, 2, "it has: alloc, app.Retry, cpu");
  ExpectStatus({"view", "hot", shop}, 2, "hot-methods");
  ExpectStatus({"view", "threads", shop, "--method", "parse"}, 2, "no use for --method");
  ExpectStatus({"view", "latency", shop, "--by", "cpu"}, 2, "no use for --by");
  ExpectStatus({"view", "hot-methods", Save(Builder().Call("a.Svc.handle", 5))}, 0,
               "sums of jdk.MethodTrace");
}

TEST_F(Answers, APatternNamesAMethodAsItsSourceDoes) {
  const std::vector<std::pair<std::string, std::string>> methods{
      {"Parser.*", "a.App$Parser.parse"},
      {"App.<init>", "a.App.<init>"},
      {"hidden", "(anonymous namespace)::hidden"},
      {"Box::put", "ns::Box<std::pair<int, int> >::put"},
      {"Box<char>::*", "Box<char>::get(int) const"},
      {"Box::operator()", "Box<int>::operator()"},
      {"operator<<", "Log::operator<<"},
      {"size", "Log::size() const"},
      {"title", "title[abi:cxx11]"},
      {"sort", "std::sort<ns::Parser::Less>"}};
  Builder builder;
  for (const auto& [pattern, method] : methods) builder.Cpu({method});
  const std::string file = Save(builder);
  for (const auto& [pattern, method] : methods) {
    const std::string rows = MustRun({"view", "hot-methods", file, "--json", "--method", pattern});
    EXPECT_EQ(JsonAt(rows, "/0/method"), method);
    EXPECT_EQ(std::ranges::count(rows, '\n'), 1) << rows;
  }
}

TEST_F(Answers, PercentilesOfManyValuesStayClose) {
  Builder builder;
  for (int64_t call = 1; call <= 100'000; ++call) builder.Call("a.Svc.handle", call * 1000);
  const std::string latency = MustRun({"view", "latency", Save(builder), "--json"});
  EXPECT_NEAR(std::stod(JsonAt(latency, "/0/p90")), 90e6, 90e6 * 0.0005);
  EXPECT_EQ(JsonAt(latency, "/0/max"), "100000000");
}

TEST_F(Answers, QueriesJoinEventsAndStacks) {
  const std::string shop = Shop();
  Builder(42).Event("app.Retry", {{"status", 429}, {"host", "007"}}).Save(shop);
  EXPECT_EQ(Ask(shop,
                "SELECT sum(cpuTime) AS t FROM jdk.ExecutionSample JOIN frames USING (stack) "
                "WHERE depth = 0 AND method = 'a.Util.hash';"),
            R"([{"t":6000000000}])");
  EXPECT_EQ(Ask(shop, R"(SELECT pid, status, time_2, host FROM "APP.retry" ORDER BY 1)"),
            R"([{"pid":41,"status":503,"time_2":"noon","host":null},)"
            R"({"pid":42,"status":429,"time_2":null,"host":"007"}])");
  EXPECT_EQ(Ask(shop, "SELECT events FROM event_types WHERE name = 'app.Retry'", "/0/events"), "2");
  EXPECT_EQ(Ask(shop, "SELECT sum(value) AS s FROM json_each('[1,2]')", "/0/s"), "3");
  EXPECT_EQ(Ask(shop, "PRAGMA table_info(frames)", "/2/name"), "method");
  ExpectStatus({"query", shop, "SELECT * FROM Retry"}, 2, "did you mean app.Retry?");
  ExpectStatus({"query", shop, R"(SELECT "stattus" FROM app.Retry)"}, 2, "no such column");
  ExpectStatus({"query", shop, "SELECT 1; SELECT 2"}, 2, "one statement");
}

TEST_F(Answers, AQueryCanOnlyRead) {
  const std::string shop = Shop();
  const std::string file = "'" + Path("made.db") + "'";
  for (const std::string& sql :
       Words{"ATTACH " + file + " AS other", "VACUUM INTO " + file, "DELETE FROM stacks",
             "CREATE TABLE t(x)", "PRAGMA query_only = OFF", "UPDATE sqlite_master SET sql = ''",
             "SELECT load_extension(" + file + ")"}) {
    EXPECT_EQ(Tailfin({"query", shop, sql}).status, 2) << sql;
  }
  EXPECT_FALSE(std::filesystem::exists(Path("made.db")));
}

TEST_F(Answers, CheckJudgesEachKindOfRule) {
  const Words check{"check", Shop(), "--fail-if"};
  for (const auto& [rule, status, text] : std::vector<std::tuple<std::string, int, std::string>>{
           {"cpu > 10s", 0, "10 s"},
           {"CPU>=10000ms\r", 1, "a.Util.hash"},
           {"cpu(Parser.*) > 5s", 1, "a.Parser.parse"},
           {"cpu(Main.main, !a/Parser.parse) > 4s", 0, "4 s"},
           {"cpu(Printer::print(int, char)) > 39%", 1, "40.0%"},
           {"alloc > 399KiB", 1, "a.Pool.grow"},
           {"p99(Svc.handle) > 50ms", 1, "99 ms"},
           {"p50(Svc::handle) > 50ms", 0, "50 ms"},
           {"p999(Svc.*) > 1s", 0, "99.9 ms"},
           {"count(app.Retry) > 0", 1, "app.Retry"},
           {"count(app.retry) => 1", 1, "app.Retry"},
           {"count(app.Absent) > 0", 0, "0; no event or traced call has such a name"},
           {"count(Svc.handle) != 1000", 0, "1000"},
           {"dropped > 0", 1, "the buffer was full"},
           {"cpu(arser.*) > 1s", 2, "matches nothing"},
           {"p99(Absent) > 1s", 2, "matches nothing"},
           {"wall > 1s", 2, "--wall"},
           {"cpu > +10%", 2, "tailfin diff"},
           {"p99(Svc.handle) > 50", 2, "unit"},
           {"cpu", 2, "quotes"}}) {
    ExpectStatus(check + Words{rule}, status, text);
  }
  ExpectStatus(check + Words{"cpu > 1h", "--markdown", "-"}, 0, "## Tailfin: 1 rule passed");
  ExpectStatus(check + Words{"cpu > 1h", "--markdown", "-", "--junit", "-"}, 2, "standard output");
  ExpectStatus(check + Words{"cpu > 1h", "dropped > 0"}, 1, "FAILED  dropped");
  ExpectStatus({"check", Save(Builder().Lose(0, "killed")), "--fail-if", "dropped > 0"}, 1, "gap");
}

TEST_F(Answers, DiffNamesWhatGrew) {
  const std::string base = Shop(100);
  const std::string slower = Shop(130);
  for (const std::string rule :
       {"cpu > +10%", "cpu(Parser.*) > +10%", "alloc > +20%", "cpu > +1s", "p99(Svc.handle) > +10%",
        "mean(Svc.handle) > +10%", "share(Parser.*) > +5%"}) {
    ExpectStatus({"diff", base, slower, "--fail-if", rule}, 1, "FAILED");
    ExpectStatus({"diff", slower, base, "--fail-if", rule}, 0, "ok");
  }
  ExpectStatus({"diff", slower, base, "--fail-if", "cpu < -10%"}, 1, "a.Util.hash");
  ExpectStatus({"diff", base, slower, "--fail-if", "cpu > 10%"}, 2, "+10%");
  ExpectStatus({"diff", base, slower}, 0, "+1.8 s  a.Util.hash");

  const std::string few = Save(Builder().Cpu({"main", "parse"}, 4));
  const std::string more = Save(Builder().Cpu({"main", "parse"}, 7));
  ExpectStatus({"diff", few, more, "--junit", Path("junit.xml"), "--fail-if", "cpu > +10%"}, 0,
               "too little data");
  EXPECT_EQ(XmlAt("count(//testcase/skipped)"), "1");
  ExpectStatus({"diff", few, base, "--fail-if", "cpu(Util.hash) > +10%"}, 1, "0 -> 6 s");
}

TEST_F(Answers, SamplingNoiseRarelyFailsARule) {
  std::mt19937 random(1);
  const auto run = [&](double mean) {
    return Save(Builder().Cpu({"main", "parse"}, std::poisson_distribution<int>(mean)(random)));
  };
  int failures = 0;
  // With so few samples, three comparisons in ten are over the limit by chance.
  for (int trial = 0; trial < 50; ++trial) {
    failures += Tailfin({"diff", run(60), run(60), "--fail-if", "cpu(parse) > +10%"}).status;
  }
  EXPECT_LE(failures, 2);
}

TEST_F(Answers, SeveralRunsShowTheNoiseOfTheMachine) {
  std::mt19937 random(1);
  // Each run is slower or faster as a whole, by far more than its 1,000 samples explain.
  const auto side = [&](const char* option, double cost, double spread) {
    Words words{option};
    for (int run = 0; run < 5; ++run) {
      const double speed = std::normal_distribution<double>(1, spread)(random);
      Builder builder;
      builder.Cpu({"main", "print"}, 300)
          .Cpu({"main", "parse"}, static_cast<int>(1000 * cost * speed));
      words.push_back(Save(builder));
    }
    return words;
  };
  const auto compare = [&](double cost, double spread) {
    return Tailfin(Words{"diff"} + side("--base", 1, spread) + side("--new", cost, spread) +
                   Words{"--fail-if", "cpu(parse) > +5%", "dropped > 0"});
  };
  int false_alarms = 0;
  int caught = 0;
  for (int trial = 0; trial < 50; ++trial) {
    false_alarms += compare(1, 0.06).status;
    caught += compare(1.1, 0.03).status;
  }
  EXPECT_LE(false_alarms, 1);
  EXPECT_GE(caught, 45);
  EXPECT_THAT(compare(2, 0).out, HasSubstr("10 s -> 20 s (+100.0%"));
}

TEST_F(Answers, SidesOfUnequalSizeCompareTheirAverageRuns) {
  const Words sides{"diff",    "--base", Shop(99),  Shop(100),
                    Shop(101), "--new",  Shop(129), Shop(131)};
  ExpectStatus(sides, 0, "+1.8 s  a.Util.hash");
  for (const std::string rule : {"cpu > +10%", "share(Parser.*) > +5%", "p99(Svc.handle) > +10%",
                                 "count(ExecutionSample) > +10%", "alloc > +20%"}) {
    ExpectStatus(sides + Words{"--fail-if", rule}, 1, "FAILED");
  }
  ExpectStatus(sides + Words{"--fail-if", "count(app.Retry) > +0", "cpu > +20%"}, 0, "+18.0%");
  ExpectStatus(sides + Words{"--fail-if", "max(Svc.handle) > 130ms"}, 1, "run 2 of 2");
  ExpectStatus(sides + Words{"-o", "-", "--format", "html"}, 0, "<script");
  ExpectStatus({"diff", "--base", sides[2], sides[2], "--new", sides[3]}, 2, "named twice");
  ExpectStatus({"diff", "--base", sides[2], sides[3]}, 2, "--new FILE");
}

TEST_F(Answers, StrictFailsOnTooLittleData) {
  const std::string few = Save(Builder().Cpu({"main", "parse"}, 4));
  const std::string more = Save(Builder().Cpu({"main", "parse"}, 7));
  ExpectStatus({"diff", few, more, "--strict", "--fail-if", "cpu > +10%"}, 1, "too little data");
  ExpectStatus({"diff", Shop(), Shop(), "--strict", "--fail-if", "cpu > +20%"}, 0, "ok");
  ExpectStatus({"check", few, "--strict", "--fail-if", "lock > 1s"}, 1, "record with --lock");
}

TEST_F(Answers, ARuleOnAMethodDoesNotPassOnLowCoverage) {
  const auto record = [&](int not_sampled) {
    Builder shop;
    shop.Cpu({"main", "parse"}, 100 - not_sampled).Cpu({"[not sampled]"}, not_sampled);
    shop.Event("tailfin.CpuCount", {{"cpuTime", model::kSecond},
                                    {"notSampled", not_sampled * 10 * kMillisecond},
                                    {"excluded", 0},
                                    {"sampler", "denied"}});
    return Save(shop);
  };
  const std::string whole = record(0), good = record(8), low = record(50);
  for (const char* rule : {"cpu(parse) > 950ms", "share(parse) > 95%", "cpu(worker) > 1ms"}) {
    ExpectStatus({"check", low, "--fail-if", rule}, 1, "only 50% of 1");
  }
  ExpectStatus({"check", good, "--fail-if", "cpu(parse) > 950ms"}, 0, "ok");
  ExpectStatus({"check", low, "--fail-if", "cpu > 1100ms"}, 0, "ok");
  ExpectStatus({"check", low, "--fail-if", "cpu > 900ms"}, 1, "[not sampled]");
  ExpectStatus({"diff", good, low, "--fail-if", "cpu(parse) > +50%"}, 1, "coverage is too low");
  ExpectStatus({"diff", low, good, "--fail-if", "cpu(parse) > +500%"}, 1, "coverage is too low");
  ExpectStatus({"diff", low, good, "--fail-if", "cpu(parse) > 950ms"}, 0, "ok");
  ExpectStatus({"check", low, "--fail-if", "share([not sampled]) > 60%"}, 0, "ok");
  ExpectStatus({"check", good, "--fail-if", "share([not sampled]) > 2%"}, 1, "8");
  ExpectStatus({"check", whole, "--fail-if", "share([not sampled]) > 2%"}, 0, "ok");

  // Neither a filter nor a large neighbour hides it.
  const Words rule{"--fail-if", "cpu(parse) > 950ms"};
  ExpectStatus(Words{"check", low, "--thread", "main"} + rule, 1, "coverage is too low");
  MustRun({"convert", low, "--events", "ExecutionSample", "-o", Path("bare.tfin")});
  ExpectStatus(Words{"check", Path("bare.tfin")} + rule, 1, "coverage is too low");
  Builder(42, "large").Cpu({"main", "serve"}, 5000).Save(low);
  ExpectStatus(Words{"check", low} + rule, 1, "in some processes");
  ExpectStatus({"check", low, "--fail-if", "cpu(serve) > 60s"}, 0, "ok");
}

TEST_F(Answers, ARunThatLacksSomethingDoesNotHideTheOthers) {
  const auto jvm = [&](std::optional<int64_t> heap) {
    Builder run;
    run.Cpu({"main"}, 100).Event("jdk.BooleanFlag", {{"name", "UseG1GC"}});
    if (heap)
      run.Event("jdk.GCHeapSummary", {{"gcId", 1}, {"when", "After GC"}, {"heapUsed", *heap}});
    return Save(run);
  };
  const std::string idle = jvm(std::nullopt), small = jvm(1000), large = jvm(5000);
  const std::string bare = Save(Builder().Event("app.Retry", {{"status", 503}}));
  const Words strict{"--strict", "--fail-if"};
  ExpectStatus({"diff", "--base", small, idle, "--new", large, "--fail-if", "heap > +10%"}, 1,
               "+400");
  ExpectStatus(Words{"diff", idle, large} + strict + Words{"heap > +10%"}, 1, "only one side");
  ExpectStatus(Words{"check", idle} + strict + Words{"max(gc) > 1ms"}, 0, "nothing to judge");
  ExpectStatus(Words{"check", bare} + strict + Words{"max(gc) > 1ms"}, 1, "--strict fails");
  ExpectStatus(Words{"diff", "--base", idle, "--new", small, bare} + strict + Words{"cpu > 5s"}, 1,
               "run 2 of 2");
}

TEST_F(Answers, NoHintAdvisesASettingThatTheRecordingHas) {
  const Words questions[] = {{"view", "locks"},
                             {"view", "leaks"},
                             {"view", "allocations"},
                             {"check", "--fail-if", "lock > 1s"},
                             {"check", "--fail-if", "leaks > 1M"},
                             {"check", "--fail-if", "alloc > 1M"}};
  const auto record = [&](const std::string& name, const Words& settings) {
    MustRun(Words{"run", "-o", Path(name)} + settings + Words{"--", "true"});
    return Path(name);
  };
  const std::string without = record("without.tfin", {});
  const Words settings{"--lock", "1s", "--leaks", "--alloc", "1G"};
  for (const std::string& with : {record("with.tfin", settings), record("with.jfr", settings)}) {
    for (const Words& question : questions) {
      const Outcome lacking = Tailfin(question + Words{without});
      EXPECT_THAT(lacking.out + lacking.err, HasSubstr("record with --")) << question.back();
      const Outcome having = Tailfin(question + Words{with});
      EXPECT_THAT(having.out + having.err, Not(HasSubstr("record with --"))) << question.back();
    }
    ExpectStatus({"check", with, "--strict", "--fail-if", "lock > 1s"}, 0, "locks were watched");
  }
  ExpectStatus({"view", "latency", Shop(), "--method", "absent"}, 0, "shows the names");
}

TEST_F(Answers, DeepStacksStayWhole) {
  for (const size_t depth : {63, 65, 2048, 10000}) {
    Builder builder;
    const std::string file = Save(builder.Cpu(DeepStack(builder, depth)));
    const std::string row =
        Ask(file, "SELECT count(*) AS n, truncated FROM stacks JOIN frames ON id = stack", "/0");
    EXPECT_EQ(JsonAt(row, "/n"), std::to_string(std::min<size_t>(depth, 2048)));
    EXPECT_EQ(JsonAt(row, "/truncated"), depth > 2048 ? "1" : "0");
    ExpectStatus({"view", "callers", file, "--method", "recurse"}, 0,
                 depth > 2048 ? "[truncated]" : "main");
  }
}

TEST_F(Answers, AwkwardNamesStayText) {
  for (const std::string& name : AwkwardNames()) {
    const std::string file =
        Save(Builder(41, name).On(name).Cpu({name}, 100).Event(name, {{name, name}}));
    const std::string text = ValidUtf8(name);
    EXPECT_EQ(JsonAt(MustRun({"view", "hot-methods", file, "--json"}), "/0/method"), text);
    EXPECT_THAT(MustRun({"view", "threads", file}), HasSubstr(Printable(name)));
    EXPECT_EQ(Ask(file, "SELECT method FROM frames", "/0/method"), text);
    std::string quoted = "\"";
    for (const char c : Printable(name)) quoted.append(c == '"' ? 2 : 1, c);
    quoted += '"';
    if (name.size() < 1000) {
      EXPECT_EQ(Ask(file, fmt::format("SELECT {0} AS v FROM {0}", quoted), "/0/v"), text);
    }

    EXPECT_EQ(Tailfin({"check", file, "--fail-if", "cpu > 1ms", "--junit", Path("junit.xml"),
                       "--markdown", Path("summary.md")})
                  .status,
              1);
    EXPECT_THAT(XmlAt("string(//failure)"), HasSubstr(Printable(name).substr(0, 20)));
    const std::string html =
        RunCommand({"cmark-gfm", "--unsafe", "-e", "table", "-e", "autolink", Path("summary.md")})
            .out;
    EXPECT_THAT(html, HasSubstr("</code></td>\n<td align=\"right\">1 s</td>"));
    EXPECT_THAT(html, Not(::testing::ContainsRegex("<(img|a |script|/script)")));
  }
}

}  // namespace
}  // namespace tailfin::testing
