// Each export in its real consumer.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/json/parse.hpp>
#include <filesystem>

#include "common/base/text.hpp"
#include "tests/scenario/formats/fixture.hpp"

namespace tailfin::testing {
namespace {

namespace json = boost::json;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

size_t Occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

constexpr size_t kDeepFrames = 63 + 65 + 2048 + 2048;

class Exports : public FormatsTest {
 protected:
  std::string Pprof(Sample sample, const Words& options) {
    return Tool(Words{BuildPath("tests/pprof")} + options +
                Words{Convert(Tfin(sample), "x.pb.gz")});
  }

  json::array Csv(Sample sample, const std::string& query) {
    const std::string import = ".import --csv " + Convert(Tfin(sample), "x.csv") + " t";
    const Outcome outcome = RunCommand({"sqlite3", "-json", ":memory:", import, query});
    EXPECT_EQ(outcome.err, "") << "SQLite warns of rows that are too short or too long";
    // The shell of SQLite 3.46 leaves out the backslash before the number of a control character.
    return json::parse(boost::replace_all_copy(outcome.out, "\"u001b", "\"\\u001b")).as_array();
  }

  std::string Perfetto(Sample sample,
                       const std::filesystem::path& schema = SourcePath("proto/perfetto.proto"),
                       const std::string& package = "tailfin.perfetto") {
    return Tool({"sh", "-c", R"(protoc --decode="$1".Trace -I "$2" "$3" < "$4")", "sh", package,
                 schema.parent_path(), schema, Convert(Tfin(sample), "x.pftrace")});
  }
};

TEST_F(Exports, JsonLinesHaveTheDocumentedShape) {
  const Words lines = Lines(Content(Convert(Tfin(FeedProfile), "x.jsonl")));
  ASSERT_EQ(lines.size(), 24);
  EXPECT_EQ(lines[0],
            R"({"type":"jdk.ExecutionSample","time":"2026-01-02T03:04:05.123456789Z","duration":0,)"
            R"("host":"box","pid":41,"tid":41,"thread":"main","fields":{"state":"STATE_RUNNABLE",)"
            R"("cpuTime":10000000},"stack":["com.acme.Svc.handle","com.acme.Svc.main"]})");
  EXPECT_THAT(lines[1],
              HasSubstr(R"({"flag":true,"tiny":-8,"small":-16,"letter":"é","count":-32,)"
                        R"("id":-9223372036854775807,"size":18446744073709551615,"load":0.25,)"
                        R"("ratio":-1.5e+100,"path":"/index","missing":null,"duration":1500,)"
                        R"("since":"2026-01-02T03:04:05.123456784Z","owner":"GC Thread#0",)"
                        R"("class":"com.acme.Svc"})"));
  EXPECT_THAT(Content(Convert(Tfin(FeedCompoundValues), "x.jsonl")),
              HasSubstr(R"({"ring":{"name":"first","next":{"name":"second","next":null}},)"
                        R"("ranges":[{"low":-1,"high":2},{"low":3,"high":4}]})"));
}

TEST_F(Exports, JsonLinesKeepDeepStacksAndAwkwardNames) {
  EXPECT_EQ(Tool({"jq", "-j", R"j("\(.stack | length) \(.truncated),")j",
                  Convert(Tfin(FeedDeepStacks), "x.jsonl")}),
            "63 null,65 null,2048 null,2048 true,");
  std::string expected;
  for (const std::string& text : AwkwardTexts()) {
    for (int place = 0; place < 5; ++place) expected += ValidUtf8(text);
  }
  EXPECT_TRUE(Tool({"jq", "-j", ".type, .thread, .stack[0], (.fields | keys[0]), .fields[]",
                    Convert(Tfin(FeedAwkwardNames), "x.jsonl")}) == expected);
}

TEST_F(Exports, PrintedTextKeepsDeepStacksAndCannotSteerATerminal) {
  const std::string deep = box_.MustRun({"print", Tfin(FeedDeepStacks)});
  EXPECT_EQ(Occurrences(deep, "at Deep.recurse:3\n"), kDeepFrames);
  EXPECT_EQ(Occurrences(deep, "[truncated]"), 1);
  for (const char* verb : {"print", "summary"}) {
    const std::string text = box_.MustRun({verb, Tfin(FeedAwkwardNames)});
    EXPECT_EQ(text.find_first_of(std::string("\0\r\x1b\xff", 4)), std::string::npos);
    EXPECT_THAT(text, HasSubstr("two\\x0d\\nlines"));
  }
}

TEST_F(Exports, FoldedCountsSamplesFromTheRoot) {
  EXPECT_THAT(
      Lines(Content(Convert(Tfin(FeedProfile), "x.folded"))),
      ElementsAre("G1::evacuate 2", "[no stack] 4", "com.acme.Svc.main;com.acme.Svc.handle 3",
                  "com.acme.Svc.main;com.acme.Svc.parse 3"));
  const std::string deep = Content(Convert(Tfin(FeedDeepStacks), "x.folded"));
  EXPECT_EQ(Occurrences(deep, "Deep.recurse"), kDeepFrames);
  EXPECT_EQ(Occurrences(deep, "\n[truncated];Deep"), 1);
  const std::string awkward = Content(Convert(Tfin(FeedAwkwardNames), "x.folded"));
  EXPECT_EQ(Lines(awkward).size(), AwkwardTexts().size());
  EXPECT_THAT(Lines(awkward), ::testing::Each(::testing::EndsWith(" 1")));
  EXPECT_EQ(Occurrences(awkward, ";"), 0);
}

TEST_F(Exports, PprofShowsTimesThreadsAndLoss) {
  const std::string top = Pprof(FeedProfile, {"-top"});
  EXPECT_THAT(top, HasSubstr("Type: cpu"));
  EXPECT_THAT(top, HasSubstr("lost 8 events"));
  EXPECT_THAT(top, ContainsRegex("30ms 25.00% .* com.acme.Svc.handle"));
  EXPECT_THAT(top, ContainsRegex(" 0 .* 60ms 50.00% +com.acme.Svc.main"));
  EXPECT_THAT(Pprof(FeedProfile, {"-top", "-sample_index=samples", "-tagfocus=thread=GC"}),
              AllOf(ContainsRegex(" 2 .* G1::evacuate"), Not(HasSubstr("Svc"))));
}

TEST_F(Exports, PprofKeepsDeepStacksAndAwkwardNames) {
  const std::string deep = Pprof(FeedDeepStacks, {"-traces"});
  EXPECT_EQ(Occurrences(deep, "Deep.recurse"), kDeepFrames);
  EXPECT_EQ(Occurrences(deep, "[truncated]"), 1);
  const std::string awkward = Pprof(FeedAwkwardNames, {"-raw"});
  for (const std::string& text : AwkwardTexts()) {
    EXPECT_NE(awkward.find(Printable(text) + " :0"), std::string::npos) << text.substr(0, 30);
  }
}

TEST_F(Exports, CsvHasAColumnForEachField) {
  EXPECT_EQ(
      Csv(FeedProfile,
          R"(select time, thread, tiny, "fields.duration" as own, path, rss from t where type = 'app.Everything' and pid = '51')"),
      json::parse(R"([{"time":"2026-01-02T03:04:05.123456790Z","thread":"main","tiny":"-8",)"
                  R"("own":"1500","path":"/index","rss":""}])")
          .as_array());
  EXPECT_EQ(Csv(FeedDeepStacks,
                "select group_concat(json_array_length(stack) || ' ' || (stack ->> '$[#-1]')) as s "
                "from t")[0]
                .at("s"),
            "63 Deep.recurse,65 Deep.recurse,2048 Deep.recurse,2049 [truncated]");
}

TEST_F(Exports, CsvTextStaysText) {
  const json::array rows = Csv(FeedAwkwardNames, "select * from t");
  ASSERT_EQ(rows.size(), AwkwardTexts().size());
  for (size_t index = 0; index < rows.size(); ++index) {
    std::string text = ValidUtf8(AwkwardTexts()[index]);
    if (text.find_first_of("=@-") == 0) text.insert(0, "'");
    if (text.starts_with("nul")) text = "nul\\x00byte";
    EXPECT_TRUE(rows[index].at("type") == text.c_str() &&
                rows[index].at("thread") == text.c_str() && rows[index].at(text) == text.c_str())
        << index;
  }
}

TEST_F(Exports, PerfettoHasThreadsSlicesSamplesAndCounters) {
  std::string trace = Perfetto(FeedProfile);
  EXPECT_EQ(Occurrences(trace, "process_name: \"app\""), 2);
  EXPECT_EQ(Occurrences(trace, "thread_name: \"GC Thread#0\""), 2);
  EXPECT_EQ(Occurrences(trace, "perf_sample {"), 12);
  EXPECT_EQ(Occurrences(trace, "double_counter_value: 1048576"), 2);
  EXPECT_THAT(trace, HasSubstr("name: \"tailfin.ProcessUsage.rss\""));
  // The loss is on the process's track. Two calls nest on the thread's, and one overlaps them.
  std::vector<std::string> slices;
  std::string time, type;
  for (const std::string& line : Lines(trace)) {
    const std::string value = line.substr(line.rfind(' ') + 1);
    if (line.starts_with("  timestamp: ")) time = std::to_string(std::stoll(value) - kSampleStart);
    if (line.starts_with("    type: ")) type = value;
    if (line.starts_with("    track_uuid: ") && type.starts_with("TYPE_SLICE") &&
        slices.size() < 8) {
      slices.push_back(fmt::format("{} {} {}", value, type.substr(11), time));
    }
  }
  EXPECT_THAT(slices, ElementsAre("4 BEGIN 3", "4 END 9", "2 BEGIN 100", "2 END 500", "2 BEGIN 200",
                                  "2 END 300", "5 BEGIN 450", "5 END 850"));
}

TEST_F(Exports, PerfettoKeepsDeepStacksAndAwkwardNames) {
  const std::string deep = Perfetto(FeedDeepStacks);
  EXPECT_EQ(Occurrences(deep, "frame_ids:"), kDeepFrames + 1);
  EXPECT_EQ(Occurrences(deep, "[truncated]"), 1);
  const std::string awkward = Perfetto(FeedAwkwardNames);
  EXPECT_EQ(Occurrences(awkward, "\"nul\\000byte\""), 5);
  EXPECT_THAT(awkward, Not(HasSubstr("\\377")));
}

// Our schema and the published one must read a trace alike, field for field.
TEST_F(Exports, PerfettoFollowsThePublishedSchema) {
  const char* const published = getenv("TAILFIN_TEST_PERFETTO_PROTO");
  if (published == nullptr)
    GTEST_SKIP() << "TAILFIN_TEST_PERFETTO_PROTO names no perfetto_trace.proto";
  const auto normal = [](const std::string& trace) {
    Words lines = Lines(trace);
    for (std::string& line : lines) {
      if (line.starts_with("      name: ")) line.replace(6, 4, "str");
    }
    return lines;
  };
  for (const Sample sample : {FeedProfile, FeedDeepStacks, FeedAwkwardNames, FeedCompoundValues}) {
    EXPECT_TRUE(normal(Perfetto(sample, published, "perfetto.protos")) == normal(Perfetto(sample)));
  }
}

}  // namespace
}  // namespace tailfin::testing
