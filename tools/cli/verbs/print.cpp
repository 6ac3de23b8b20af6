#include <unistd.h>

#include <charconv>

#include "format/export/exports.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class PrintEvents final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    input_.DeclareEvents(options);
    options.AddFlag("--json", "Print one JSON object a line", json_);
    options.Add({"--stack-depth", "N", "Show only the top N frames of each stack in the text"},
                [this](const std::string& text) {
                  const char* const end = text.data() + text.size();
                  const auto parsed = std::from_chars(text.data(), end, stack_depth_);
                  if (parsed.ec != std::errc() || parsed.ptr != end) throw Error("give a number");
                });
    options.SetExamples(
        "  tailfin print app.tfin --events ExecutionSample --thread main --stack-depth 5\n"
        "  tailfin print app.jfr --json | jq .fields");
  }

  int Run() override {
    StandardOutput output;
    const auto sink =
        json_ ? exports::MakeJsonLines(output) : exports::MakePlainText(output, stack_depth_);
    // A pipe may end in a pager on the same terminal.
    if (lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0) input_.HideProgress();
    input_.Read(*sink);
    sink->Finish();
    if (input_.events() == 0) Tell(input_.WhyEmpty());
    return input_.status();
  }

 private:
  Input input_;
  bool json_ = false;
  size_t stack_depth_ = SIZE_MAX;
};

const Registration<PrintEvents> kPrint({"print", Group::kReading, 20, "List a recording's events"});

}  // namespace
}  // namespace tailfin::cli
