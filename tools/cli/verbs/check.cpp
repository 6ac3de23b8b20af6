#include <set>

#include "common/base/text.hpp"
#include "tools/analysis/groups.hpp"
#include "tools/cli/gate.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

class Check final : public Verb {
 public:
  void Declare(Options options) override {
    input_.Declare(options);
    gate_.Declare(options);
    options.Add(
        {"--group-by", "KEY,...", "Judge each service, host, name, container or label apart"},
        [this](const std::string& text) { keys_ = analysis::ParseGroupKeys(text); });
    options.SetExamples(
        "  tailfin check app.tfin --fail-if 'p99(Svc.handle) > 50ms' 'count(app.Retry) > 0'\n\n"
        "Rules:\n"
        "  cpu > 30s           cpu(Parser.*) > 2s   likewise wall, lock, alloc and leaks\n"
        "  gc > 2s             max(gc) > 200ms      heap > 1G\n"
        "  share(Json.*) > 20%                      of all CPU time\n"
        "  p99(Svc.handle) > 50ms                   likewise any percentile, mean and max\n"
        "  count(app.Retry) > 0                     dropped > 0\n"
        "  problems > 0                             that `tailfin explain` finds");
  }

  int Run() override {
    gate_.Prepare();
    return gate_.Publish(keys_.empty() ? Judge() : JudgeGroups());
  }

 private:
  analysis::Judgement Judge() {
    analysis::Dictionary dictionary;
    analysis::Evidence evidence(input_.path(), dictionary);
    gate_.Read(input_, evidence);
    return gate_.Judge({}, {&evidence}, input_);
  }

  // A rule that one group has nothing for is a mistake only if no group has.
  analysis::Judgement JudgeGroups() {
    if (input_.path() == "-")
      throw Error("--group-by reads the recording once for each group; name a file",
                  ExitStatus::kUsage);
    std::set<analysis::GroupValues> groups;
    analysis::GroupRouter lister(keys_, [&](const analysis::GroupValues& values) {
      groups.insert(values);
      return nullptr;
    });
    input_.Read(lister);
    lister.Finish();
    if (groups.empty()) return Judge();
    analysis::Judgement all{"check", input_.path()};
    std::vector<bool> is_judged;
    for (const analysis::GroupValues& values : groups) {
      settings::Labels narrowing;
      std::string name;
      for (size_t at = 0; at < keys_.size(); ++at) {
        narrowing.emplace_back(keys_[at], values[at]);
        name += Printable(keys_[at] + '=' + values[at]) + (at + 1 < keys_.size() ? "," : ": ");
      }
      input_.Narrow(std::move(narrowing));
      analysis::Judgement one = Judge();
      is_judged.resize(one.verdicts.size());
      for (size_t at = 0; at < one.verdicts.size(); ++at) {
        if (one.verdicts[at].outcome != analysis::Outcome::kError) is_judged[at] = true;
        all.verdicts.emplace_back(one.verdicts[at]).rule.insert(0, name);
      }
      for (const std::string& warning : one.warnings) {
        if (std::ranges::count(all.warnings, warning) == 0) all.warnings.push_back(warning);
      }
      all.findings += one.findings;
      all.is_damaged |= one.is_damaged;
    }
    for (size_t at = 0; at < all.verdicts.size(); ++at) {
      analysis::Outcome& outcome = all.verdicts[at].outcome;
      if (outcome == analysis::Outcome::kError && is_judged[at % is_judged.size()])
        outcome = analysis::Outcome::kUndecided;
    }
    return all;
  }

  std::vector<std::string> keys_;
  Input input_;
  Gate gate_{false};
};

const Registration<Check> kCheck({"check", Group::kReading, 80,
                                  "Fail a build if a recording breaks a rule"});

}  // namespace
}  // namespace tailfin::cli
