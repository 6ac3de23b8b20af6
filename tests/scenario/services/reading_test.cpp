// Grouping and filtering a recording by its labels.
#include <fmt/core.h>

#include "tests/scenario/services/fixture.hpp"

namespace tailfin::testing {
namespace {

using namespace ::testing;

class LabelledRecording : public Services {
 protected:
  // Two services, as one file in each format.
  void Record() {
    MustRun({"run", "--label", "service=shop", "--label", "note=a 'b', c=\"d\"", "--", "sh", "-c",
             R"("$0" 'descend 2 300'; "$0" 'spend 100')", spender_});
    MustRun({"run", "--label=service=mail", "--", spender_, "forks 1 100"});
    MustRun({"dump", "--all", "-o", tfin_});
    MustRun({"convert", tfin_, "-o", jfr_});
  }

  const std::string tfin_ = Path("all.tfin"), jfr_ = Path("all.jfr");
};

TEST_F(LabelledRecording, IsGroupedAndFilteredByViewsSqlAndJsonInBothFormats) {
  Record();
  for (const std::string& file : {tfin_, jfr_}) {
    EXPECT_EQ(Ask({"view", "processes", file, "--group-by", "Service"},
                  "[.[]|[.service,.processes,(.cpu/1e8|round)]]"),
              R"([["shop",3,4],["mail",2,1]])");
    EXPECT_EQ(Ask({"view", "hot-methods", file, "--group-by", "service", "--method",
                   "Descend,SpendElsewhere"},
                  "[.[]|[.service,.method]]"),
              R"([["mail","SpendElsewhere"],["shop","Descend"]])");
    EXPECT_EQ(Ask({"summary", file, "--service", "s*"}, "[.processes[].labels.note]|unique|.[]"),
              "a 'b', c=\"d\"");
    EXPECT_EQ(Ask({"query", file,
                   "SELECT service, round(sum(cpuTime)/1e8) n FROM jdk.ExecutionSample e JOIN "
                   "processes p ON p.id = e.process_id GROUP BY 1"},
                  "[.[]|[.service,.n]]"),
              R"([["mail",1],["shop",4]])");
    EXPECT_EQ(Ask({"query", file, "SELECT count(*) n FROM labels WHERE key = 'note'"}, ".[0].n"),
              "3");
    EXPECT_THAT(Ask({"print", file, "--where", "service=mail"}, ".labels.service"),
                MatchesRegex("(mail)+"));
    const Outcome typo = Tailfin({"view", "hot-methods", file, "--service", "shp"});
    EXPECT_THAT(typo.err, HasSubstr("no event matches --service shp; near names: shop"));
    EXPECT_EQ(Tailfin({"view", "hot-methods", file, "--group-by", "zone"}).status, 2);
  }
}

TEST_F(LabelledRecording, RulesJudgeEachGroupApart) {
  Record();
  EXPECT_EQ(Tailfin({"check", tfin_, "--service", "mail", "--fail-if", "cpu > 250ms"}).status, 0);
  const Outcome each =
      Tailfin({"check", tfin_, "--group-by", "service", "--fail-if", "cpu > 250ms"});
  EXPECT_EQ(each.status, 1);
  EXPECT_THAT(each.out, AllOf(ContainsRegex("FAIL[a-zA-Z]* +service=shop: cpu"),
                              Not(ContainsRegex("FAIL[a-zA-Z]* +service=mail")),
                              HasSubstr("service=mail: cpu")));
}

}  // namespace
}  // namespace tailfin::testing
