#include <fmt/core.h>

#include "common/settings/units.hpp"
#include "tools/analysis/markdown.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"
#include "tools/explain/explainer.hpp"
#include "tools/explain/printing.hpp"

namespace tailfin::cli {
namespace {

class Explain final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"SOURCE", "",
                 "The ids of recorded processes or that of a snapshot; or a .tfin or .jfr file"},
                words_);
    targets_.DeclareSelectors(options, false);
    input_.DeclareFilters(options);
    options.AddFlag("--json", "Print an array of findings", json_);
    options.Add({"--markdown", "FILE", "Write the findings for a ticket or a pull request"},
                markdown_path_);
    options.SetExamples(
        "  tailfin explain 4242\n"
        "  tailfin explain incident.jfr --from 14:30 --to 14:35");
  }

  int Run() override {
    if (json_ && NamesStandardOutput(markdown_path_)) {
      throw Error("only one of --json and --markdown can go to standard output; name a file",
                  ExitStatus::kUsage);
    }
    std::optional<OutputFile> markdown;
    if (!markdown_path_.empty()) markdown.emplace(markdown_path_);
    const std::optional<uint64_t> snapshot =
        words_.size() == 1 ? ParseSnapshotId(words_[0]) : std::nullopt;
    const bool is_file = words_.size() == 1 && !snapshot && !IsNumber(words_[0]);
    if ((is_file || snapshot) && targets_.has_selector()) {
      throw Error("a selector chooses among the daemon's recordings; within one, use --where",
                  ExitStatus::kUsage);
    }
    if (words_.empty()) targets_.SetService(input_.service());
    if (!is_file && !snapshot) targets_.AddPids(words_);
    targets_.Check(true);
    if (words_.empty() && targets_.empty())
      throw Error("SOURCE is required, or a selector; see `tailfin explain --help`",
                  ExitStatus::kUsage);
    source_ = is_file ? words_[0] : snapshot ? std::string(Trim(words_[0])) : targets_.Format();
    is_file ? ReadFile() : ReadRepository(snapshot);
    explainer_.sink().Finish();
    const std::vector<explain::Finding> findings = explainer_.Explain();

    const std::string file =
        is_file ? source_ : (snapshot || targets_.only_pid() != 0 ? source_ : "service") + ".tfin";
    const std::string dump = fmt::format("tailfin dump {} -o {}", source_, file);
    const std::string before = is_file ? "" : dump + " && ";
    if (markdown) {
      markdown->Write(fmt::format("## Tailfin: {}\n\n{}\n\n{}", explain::Headline(findings),
                                  analysis::CodeSpan(source_, false),
                                  explain::AsMarkdown(findings, file, before)));
      markdown->Commit();
    }
    if (!NamesStandardOutput(markdown_path_)) {
      StandardOutput().Write(json_ ? explain::AsJson(findings, file, before)
                                   : explain::AsText(findings, file));
      FlushStandardOutput();
    }
    if (!is_file && !findings.empty()) {
      Tell(fmt::format("for those commands, first run `{}`", dump));
    }
    return input_.status();
  }

 private:
  void ReadFile() {
    input_.Read({source_}, explainer_.sink());
    if (input_.events() == 0) throw Error(input_.WhyEmpty());
  }

  void ReadRepository(std::optional<uint64_t> snapshot) {
    DaemonClient daemon = targets_.Connect();
    DumpWindow window;
    const control::Reply reply =
        snapshot ? OpenSnapshot(daemon, *snapshot, window) : targets_.Flush(daemon, true);
    if (reply.streams().empty()) throw Error(ExplainMissingRecording(daemon, targets_.only_pid()));
    model::FilterSink filtered(input_.MakeFilter(), explainer_.sink());
    if (ReadStreams(daemon, reply, window, filtered).events == 0)
      throw Error("no event has been recorded yet; try again when the process has done some work");
  }

  std::vector<std::string> words_;
  Targets targets_;
  std::string source_, markdown_path_;
  Input input_;
  explain::Explainer explainer_;
  bool json_ = false;
};

const Registration<Explain> kExplain({"explain", Group::kReading, 5,
                                      "Say what went wrong in a process or a recording"});

}  // namespace
}  // namespace tailfin::cli
