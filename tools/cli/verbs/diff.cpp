#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "common/settings/units.hpp"
#include "tools/cli/gate.hpp"
#include "tools/cli/verb.hpp"
#include "tools/report/page.hpp"

namespace tailfin::cli {
namespace {

// The runs of one side of a comparison.
class ComparedSide {
 public:
  ComparedSide(const std::vector<std::string>& paths, bool has_page, Gate& gate, Input& input,
               analysis::Dictionary& dictionary) {
    for (const std::string& path : paths) {
      runs_.push_back(&evidence_.emplace_back(path, dictionary));
      std::vector<model::Sink*> sinks;
      if (has_page) sinks.push_back(&pages_.emplace_back(path, dictionary).sink);
      gate.Read(input, evidence_.back(), std::move(sinks));
    }
  }

  const analysis::Runs& runs() const { return runs_; }

  // The page has room for one run: the one in the middle by its first measure.
  report::Side& MedianPage() {
    std::vector<std::pair<double, size_t>> totals;
    for (const analysis::Evidence& run : evidence_) {
      const auto measure = run.profile.Find("");
      totals.emplace_back(measure ? run.profile.sums(*measure).total.weight : 0, totals.size());
    }
    std::ranges::sort(totals);
    return pages_[totals[totals.size() / 2].second];
  }

 private:
  std::deque<analysis::Evidence> evidence_;
  std::deque<report::Side> pages_;
  analysis::Runs runs_;
};

class Diff final : public Verb {
 public:
  void Declare(Options options) override {
    const auto take = [this](const std::string& word) { words_.push_back(word); };
    options.Add({"BASE", "FILE", "The recording from before the change"}, take);
    options.Add({"NEW", "FILE", "The recording from after it"}, take);
    options.AddList({"--base", "FILE...", "Several runs from before, in the place of BASE"},
                    base_paths_);
    options.AddList({"--new", "FILE...", "Several runs from after, in the place of NEW"},
                    new_paths_);
    gate_.Declare(options);
    options.Add(
        {"-o,--output", "FILE.html", "Write a differential flame graph; - for standard output"},
        page_path_);
    options.Add({"--format", "html", "The format of -o, if its name does not tell"}, format_);
    input_.DeclareFilters(options);
    options.SetExamples(
        "  tailfin diff main.tfin branch.tfin -o diff.html\n"
        "  tailfin diff main.tfin branch.tfin --fail-if 'cpu(Parser.*) > +10%' 'alloc > +20%'\n"
        "  tailfin diff --base main-*.tfin --new branch-*.tfin --strict --fail-if 'cpu > +5%'\n\n"
        "Rules:\n"
        "  Those of `tailfin check`, which look at NEW, and with a signed limit such as +10% or\n"
        "  +5ms, at the change. A change that could be noise does not fail. Only several runs a\n"
        "  side show the noise of the machine.");
  }

  int Run() override {
    SortOutFiles();
    CheckPageFormat();
    gate_.Prepare(words_, page_path_);
    std::optional<OutputFile> page;
    if (!page_path_.empty()) page.emplace(page_path_);

    analysis::Dictionary dictionary;
    ComparedSide base(base_paths_, page.has_value(), gate_, input_, dictionary);
    ComparedSide now(new_paths_, page.has_value(), gate_, input_, dictionary);
    const analysis::Judgement judgement = gate_.Judge(base.runs(), now.runs(), input_);
    if (page) {
      report::WritePage({&base.MedianPage(), &now.MedianPage()}, judgement.verdicts, *page);
      page->Commit();
    }
    return gate_.Publish(judgement);
  }

 private:
  // Beside --base and --new, what the parser took for BASE and NEW are further rules.
  void SortOutFiles() {
    if (base_paths_.empty() && new_paths_.empty() && words_.size() == 2) {
      base_paths_ = {words_[0]};
      new_paths_ = {words_[1]};
      words_.clear();
    }
    if (base_paths_.empty() || new_paths_.empty()) {
      throw Error("give two recordings, or --base FILE... and --new FILE...", ExitStatus::kUsage);
    }
    for (const std::vector<std::string>* side : {&base_paths_, &new_paths_}) {
      for (const std::string& path : *side) {
        if (std::ranges::count(*side, path) == 1) continue;
        throw Error(
            fmt::format("{} is named twice, which would hide the noise; give each run once", path),
            ExitStatus::kUsage);
      }
    }
  }

  void CheckPageFormat() const {
    const std::string kind = Lowercase(format_.empty() ? page_path_ : '.' + format_);
    if (kind.empty() || kind.ends_with(".html")) return;
    throw Error(
        "-o writes a page: end its name with .html or add --format html, or use --markdown or "
        "--junit",
        ExitStatus::kUsage);
  }

  std::vector<std::string> words_, base_paths_, new_paths_;
  std::string page_path_, format_;
  Input input_;
  Gate gate_{true};
};

const Registration<Diff> kDiff({"diff", Group::kReading, 90,
                                "Compare two recordings, and fail a build on a regression"});

}  // namespace
}  // namespace tailfin::cli
