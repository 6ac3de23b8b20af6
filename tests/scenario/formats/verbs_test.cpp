// summary, print, verify, convert and repair, as a user runs them.
#include <sys/stat.h>

#include "format/jfr/writer.hpp"
#include "format/tfin/chunk_encoder.hpp"
#include "tests/scenario/formats/fixture.hpp"

namespace tailfin::testing {
namespace {

using ::testing::HasSubstr;

constexpr const char* kProfileSummary =
    R"({"start":"2026-01-02T03:04:05.123456789Z","end":"2026-01-02T03:04:05.173456789Z",)"
    R"("chunks":2,"dropped":8,"cpu":null,"processes":[{"pid":41,"name":"app","host":"box"},)"
    R"({"pid":51,"name":"app","host":"box"}],)"
    R"("events":{"app.Everything":2,"jdk.DataLoss":2,"jdk.ExecutionSample":12,)"
    R"("jdk.MethodTrace":6,"tailfin.ProcessUsage":2}})"
    "\n";

class ReadingVerbs : public FormatsTest {
 protected:
  size_t Printed(const std::string& file, const Words& filters) {
    return Lines(box_.MustRun(Words{"print", "--json", file} + filters)).size();
  }

  void ExpectFailure(const Words& arguments, int status, const std::string& message) {
    const Outcome outcome = box_.Tailfin(arguments);
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
};

TEST_F(ReadingVerbs, ReadBothFormatsPackedOrPipedUnderAnyName) {
  for (const MakeSink make : {tfin::MakeWriter, jfr::MakeWriter}) {
    const std::string file = Put("[a,b]", Encode(make, FeedProfile));
    EXPECT_EQ(box_.MustRun({"summary", "--json", file}), kProfileSummary);
    EXPECT_THAT(box_.MustRun({"summary", "--json", file, "--thread", "GC*"}),
                HasSubstr(R"("events":{"jdk.DataLoss":2,"jdk.ExecutionSample":2})"));
    EXPECT_EQ(box_.MustRun({"summary", "--json", Put("x.gz", Tool({"gzip", "-c", file}))}),
              kProfileSummary);
    EXPECT_EQ(Tool({"sh", "-c", R"(gzip -c "$1" | "$0" summary --json -)", BuildPath("bin/tailfin"),
                    file}),
              kProfileSummary);
  }
}

TEST_F(ReadingVerbs, FiltersCutExactly) {
  for (const std::string& file :
       {Tfin(FeedProfile), Put("x.jfr", Encode(jfr::MakeWriter, FeedProfile))}) {
    EXPECT_EQ(Printed(file, {"--pid", "51"}), 12);
    EXPECT_EQ(Printed(file, {"--pid", "51, 41"}), 24);
    EXPECT_EQ(Printed(file, {"--thread", "GC*"}), 4) << "two samples, and the losses";
    EXPECT_EQ(Printed(file, {"--thread", "42"}), 3);
    EXPECT_EQ(Printed(file, {"--events", "executionsample", "--events", "app.*"}), 14);
    EXPECT_EQ(Printed(file, {"--from", "2026-01-02T03:04:05.133456789Z", "--to",
                             "2026-01-02 04:04:05.15+01:00"}),
              4);
  }
}

TEST_F(ReadingVerbs, ConvertJoinsFilesAndTakesAnyLetterCase) {
  const std::string joined = box_.Path("Joined.JFR");
  box_.MustRun({"convert", Tfin(FeedProfile), Put("b.jfr", Encode(jfr::MakeWriter, FeedDeepStacks)),
                "-o", joined});
  EXPECT_THAT(box_.MustRun({"verify", joined}), HasSubstr("OK, 28 events in 3 chunks"));
  EXPECT_TRUE(Content(joined).starts_with("FLR"));
  box_.MustRun({"convert", joined, "--pid", "51", "-o", joined});
  EXPECT_EQ(Printed(joined, {}), 12);
}

TEST_F(ReadingVerbs, AFailureNamesItsCauseAndLeavesTheOldFile) {
  const std::string file = Tfin(FeedProfile);
  const std::string old = Put("old.folded", "old");
  ExpectFailure({"convert", file, "-o", old, "--pid", "9"}, 3, "no event matches --pid 9");
  ExpectFailure({"convert", file, "-o", old, "--events", "MethodTrace"}, 3, "has a stack");
  ExpectFailure({"convert", file, box_.Path("absent"), "-o", old}, 3, "No such file");
  ExpectFailure({"convert", Put("notes.tfin", "hello"), "-o", old}, 3, "is not a recording");
  ExpectFailure({"convert", file, "-o", old, "--from", "now", "--to", "1h ago"}, 2,
                "is after --to");
  ExpectFailure({"convert", file, "-o", old, "--from", "10"}, 2, "several times");
  ExpectFailure({"convert", file, "-o", old, "--pid", "java"}, 2, "give a process id");
  ExpectFailure({"convert", file, "-o", box_.Path("x.doc")}, 2, ".jsonl");
  ExpectFailure({"convert", file, "-o", box_.Path("no/x.jfr")}, 3, "cannot write");
  ExpectFailure({"verify", Put("empty.jfr", "")}, 1, "is empty");
  EXPECT_EQ(Content(old), "old");
}

TEST_F(ReadingVerbs, EveryFormatGoesToStandardOutputAndThroughAFifo) {
  const std::string file = Tfin(FeedProfile);
  const std::string fifo = box_.Path("fifo");
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  for (const std::string format :
       {"tfin", "jfr", "html", "jsonl", "csv", "folded", "pb.gz", "pftrace"}) {
    const std::string expected = Content(Convert(file, "plain." + format));
    EXPECT_TRUE(box_.MustRun({"convert", file, "-o", "-", "--format", format}) == expected)
        << format;
    Child writer({BuildPath("bin/tailfin"), "convert", file, "-o", fifo, "--format", format});
    EXPECT_TRUE(Content(fifo) == expected) << format;
    EXPECT_EQ(writer.Finish().status, 0);
  }
  EXPECT_EQ(Content(Convert(file, "named.jfr", {"--format", ".CSV"})),
            Content(box_.Path("plain.csv")));
  ExpectFailure({"convert", file, "-o", "-"}, 2, "add --format");
  ExpectFailure({"convert", file, "-o", "-", "--format", "doc"}, 2, "pftrace");

  const std::string log = Put("log", "before\n");
  Tool({"sh", "-c", R"("$0" convert "$1" -o /dev/stdout --format folded >> "$2")",
        BuildPath("bin/tailfin"), file, log});
  EXPECT_EQ(Content(log), "before\n" + Content(box_.Path("plain.folded")));
}

TEST_F(ReadingVerbs, RunKeepsTheCommandsOutputOutOfARecordingOnStandardOutput) {
  const Outcome outcome =
      box_.Tailfin({"run", "-o", "-", "--format", "tfin", "--", "echo", "hello"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("hello\n"));
  EXPECT_THAT(box_.MustRun({"verify", Put("run.tfin", outcome.out)}), HasSubstr("OK"));
}

TEST_F(ReadingVerbs, AFailedWriteToStandardOutputIsStatusThree) {
  const std::string file = Tfin(FeedProfile);
  for (const Words& arguments :
       std::vector<Words>{{"--help"},
                          {"--version"},
                          {"view", "--help"},
                          {"summary", file},
                          {"summary", file, "--json"},
                          {"print", file},
                          {"verify", file},
                          {"view", "hot-methods", file},
                          {"query", file, "SELECT 1"},
                          {"check", file, "--fail-if", "cpu > 1h"},
                          {"check", file, "--fail-if", "cpu > 1ms"},
                          {"diff", file, file},
                          {"check", file, "--fail-if", "cpu > 1h", "--markdown", "-"},
                          {"convert", file, "-o", "-", "--format", "jfr"}}) {
    for (const char* script : {R"(exec "$@" > /dev/full)", R"(exec "$@" >&-)"}) {
      const Outcome outcome =
          RunCommand(Words{"sh", "-c", script, "-", BuildPath("bin/tailfin")} + arguments);
      EXPECT_EQ(outcome.status, 3) << script << ' ' << arguments[0] << ' ' << arguments.back();
      EXPECT_THAT(outcome.err, HasSubstr("cannot write standard output")) << arguments[0];
    }
  }
}

TEST_F(ReadingVerbs, RepairKeepsTheGoodChunksOfADamagedFile) {
  for (const auto& [make, name] :
       {std::pair(&tfin::MakeWriter, "saved.tfin"), std::pair(&jfr::MakeWriter, "saved.jfr")}) {
    const std::string good = Encode(make, FeedProfile);
    const std::string file = Put("damaged", ("junk" + good)
                                                .append(Encode(make, FeedDeepStacks).substr(0, 150))
                                                .append(Encode(make, FeedDeepStacks)));
    ExpectFailure({"verify", file}, 1, "is damaged at byte 0");
    ExpectFailure({"summary", file}, 1, "is damaged");
    box_.MustRun({"repair", file, "-o", box_.Path(name)});
    box_.MustRun({"verify", box_.Path(name)});
    EXPECT_EQ(Printed(box_.Path(name), {}) - Printed(box_.Path(name), {"--events", "DataLoss"}),
              Printed(Tfin(FeedProfile), {"--events", "!DataLoss"}) + 4);
    EXPECT_THAT(box_.MustRun({"view", "losses", box_.Path(name)}), HasSubstr("file is damaged"));
  }
}

TEST_F(ReadingVerbs, ACutGzipFileKeepsItsWholeChunks) {
  const std::string first = Tool({"gzip", "-c", Put("a", Encode(jfr::MakeWriter, FeedProfile))});
  const Outcome outcome =
      box_.Tailfin({"print", "--json", Put("x.gz", first + first.substr(0, 100))});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("gzip data is cut short"));
  EXPECT_EQ(Lines(outcome.out).size(), 25);
  EXPECT_THAT(outcome.out, HasSubstr("the file is damaged"));
}

TEST_F(ReadingVerbs, RefusesAGzipFileThatUnpacksBeyondTheLimit) {
  const std::string packed = Tool({"sh", "-c", "head -c 30000000 /dev/zero | gzip"});
  ExpectFailure({"summary", Put("zeros.gz", packed)}, 3, "unpacks to over 250 times its size");
}

TEST_F(ReadingVerbs, VerifyFindsUnusedAndRepeatedConstants) {
  model::Constants constants;
  model::Batch batch;
  const model::Id type =
      constants.types.Add({.name = "app.Loaded", .fields = {{"class", model::FieldKind::kClass}}});
  model::EventTable& table = batch.tables.emplace_back(type, 1);
  for (int twice = 0; twice < 2; ++twice)
    table.AddRow({1, 0, 0, 0, constants.classes.Add({7, "A"})});
  constants.methods.Add({.name = "idle"});
  const std::string file = Put("x.tfin", tfin::ChunkEncoder({}, 0).Block(constants, batch));
  ExpectFailure({"verify", file}, 1, "defines 1 method that no event uses");
  ExpectFailure({"verify", file}, 1, "defines 1 class twice");
  EXPECT_EQ(Printed(file, {}), 2);
}

// Files of format version 1 must read the same for good.
TEST_F(ReadingVerbs, ReadTheGoldenFile) {
  const std::string golden = SourcePath("tests/golden/version-1.tfin");
  EXPECT_EQ(box_.MustRun({"print", "--json", golden}),
            Content(SourcePath("tests/golden/version-1.jsonl")));
  EXPECT_THAT(box_.MustRun({"verify", golden}), HasSubstr("OK"));
}

}  // namespace
}  // namespace tailfin::testing
