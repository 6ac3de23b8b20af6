#include "tools/analysis/query.hpp"

#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Query final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    options.Add({"SQL", "", "One SELECT statement, in SQLite's dialect", true}, sql_);
    options.AddFlag("--json", "Print an array of objects", json_);
    options.SetExamples(
        "  tailfin query app.tfin 'SELECT * FROM event_types'\n"
        "  tailfin query app.tfin 'SELECT top, count(*) FROM jdk.ExecutionSample\n"
        "                          JOIN stacks ON stacks.id = stack GROUP BY 1 ORDER BY 2 DESC'\n\n"
        "Tables:\n"
        "  one for each event type(time, duration, pid, tid, thread, stack, its fields...)\n"
        "  stacks(id, depth, truncated, top)      frames(stack, depth, method, line, kind)\n"
        "  event_types(name, table_name, events)  processes(pid, name, host)");
  }

  int Run() override {
    // As `"$(cat query.sql)"` gives it, if an editor put a byte order mark there.
    constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
    analysis::Query query(
        sql_.substr(sql_.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
    input_.Read(query);
    query.Finish();
    if (input_.events() == 0) Tell(input_.WhyEmpty());
    StandardOutput output;
    query.Run(json_ ? analysis::TableStyle::kJson : analysis::TableStyle::kText, output);
    return input_.status();
  }

 private:
  Input input_;
  std::string sql_;
  bool json_ = false;
};

const Registration<Query> kQuery({"query", Group::kReading, 70, "Ask a recording in SQL"});

}  // namespace
}  // namespace tailfin::cli
