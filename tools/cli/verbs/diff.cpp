#include <fmt/core.h>

#include "common/settings/units.hpp"
#include "tools/cli/gate.hpp"
#include "tools/cli/verb.hpp"
#include "tools/report/page.hpp"

namespace tailfin::cli {
namespace {

class Diff final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"BASE", "FILE", "The recording from before the change", true}, base_path_);
    options.Add({"NEW", "FILE", "The recording from after it", true}, new_path_);
    gate_.Declare(options);
    options.Add({"-o,--output", "FILE.html", "Write a differential flame graph"},
                [this](const std::string& path) {
                  if (!Lowercase(path).ends_with(".html")) {
                    throw Error("end the name with .html, or use --markdown or --junit");
                  }
                  page_path_ = path;
                });
    input_.DeclareFilters(options);
    options.SetExamples(
        "  tailfin diff main.tfin branch.tfin -o diff.html\n"
        "  tailfin diff main.tfin branch.tfin --fail-if 'cpu(Parser.*) > +10%' 'alloc > +20%'\n\n"
        "Rules:\n"
        "  Those of `tailfin check`, which look at NEW, and with a signed limit such as +10% or\n"
        "  +5ms, at the change. A change that could be sampling noise does not fail.");
  }

  int Run() override {
    gate_.Prepare();
    std::optional<OutputFile> page;
    if (!page_path_.empty()) page.emplace(page_path_);

    analysis::Dictionary dictionary;
    analysis::Evidence base(base_path_, dictionary);
    analysis::Evidence now(new_path_, dictionary);
    report::Side base_side(base_path_, dictionary);
    report::Side new_side(new_path_, dictionary);
    Read(base, page ? &base_side.sink : nullptr);
    Read(now, page ? &new_side.sink : nullptr);

    const analysis::Findings findings = gate_.Judge(&base, now, input_);
    if (page) {
      report::WritePage({&base_side, &new_side}, findings.verdicts, *page);
      page->Commit();
    }
    return gate_.Publish(findings);
  }

 private:
  void Read(analysis::Evidence& evidence, model::Sink* for_page) {
    std::vector<model::Sink*> sinks{&evidence.sink};
    if (for_page != nullptr) sinks.push_back(for_page);
    analysis::Tee all(sinks);
    input_.Read(evidence.name, all);
    all.Finish();
  }

  std::string base_path_, new_path_, page_path_;
  Input input_;
  Gate gate_{true};
};

const Registration<Diff> kDiff({"diff", Group::kReading, 90,
                                "Compare two recordings, and fail a build on a regression"});

}  // namespace
}  // namespace tailfin::cli
