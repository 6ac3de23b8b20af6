#include <fmt/core.h>

#include "common/settings/units.hpp"
#include "tools/analysis/markdown.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/dumping.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/verb.hpp"
#include "tools/explain/explainer.hpp"
#include "tools/explain/printing.hpp"

namespace tailfin::cli {
namespace {

class Explain final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"SOURCE", "",
                 "The id of a recorded process or of a snapshot; or a .tfin or .jfr file", true},
                source_);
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
    const std::optional<uint64_t> snapshot = ParseSnapshotId(source_);
    const bool is_file =
        !snapshot && source_.find_first_not_of("0123456789 \t\r") != std::string::npos;
    is_file ? ReadFile() : ReadRepository(snapshot);
    explainer_.sink().Finish();
    const std::vector<explain::Finding> findings = explainer_.Explain();

    const std::string file = is_file ? source_ : fmt::format("{}.tfin", Trim(source_));
    const std::string dump = fmt::format("tailfin dump {} -o {}", Trim(source_), file);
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
    const pid_t pid = snapshot ? 0 : ParsePid(source_);
    DaemonClient daemon = ConnectToHolderOf(pid);
    DumpWindow window;
    const control::Reply reply =
        snapshot ? OpenSnapshot(daemon, *snapshot, window) : daemon.FlushWithThreads(pid);
    if (reply.streams().empty()) throw Error(ExplainMissingRecording(daemon, pid));
    model::FilterSink filtered(input_.MakeFilter(), explainer_.sink());
    if (ReadStreams(daemon, reply, window, filtered).events == 0)
      throw Error("no event has been recorded yet; try again when the process has done some work");
  }

  std::string source_, markdown_path_;
  Input input_;
  explain::Explainer explainer_;
  bool json_ = false;
};

const Registration<Explain> kExplain({"explain", Group::kReading, 5,
                                      "Say what went wrong in a process or a recording"});

}  // namespace
}  // namespace tailfin::cli
