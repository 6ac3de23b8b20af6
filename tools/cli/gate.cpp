#include "tools/cli/gate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/base/string_output.hpp"
#include "tools/cli/verb.hpp"
#include "tools/explain/explainer.hpp"
#include "tools/explain/printing.hpp"

namespace tailfin::cli {

using analysis::Outcome;

namespace {

std::string NameOfSide(const analysis::Runs& runs) {
  return runs[0]->name + (runs.size() == 1 ? "" : fmt::format(" and {} more", runs.size() - 1));
}

}  // namespace

void Gate::Declare(Options options) {
  options.Add({"--fail-if", "RULE...", "Exit with 1 if this holds; see below", !has_base_}, texts_);
  options.Add({"RULE", "", "Further rules after the first --fail-if"}, more_texts_);
  options.AddFlag("--strict", "Also fail if there is too little data to judge a rule", is_strict_);
  options.Add({"--junit", "FILE", "Write JUnit XML, with a test case for each rule"}, junit_path_);
  options.Add({"--markdown", "FILE", "Write a summary for a pull request"}, markdown_path_);
}

void Gate::Prepare(const std::vector<std::string>& stray_rules, const std::string& page_path) {
  more_texts_.insert(more_texts_.begin(), stray_rules.begin(), stray_rules.end());
  if (texts_.empty() && !more_texts_.empty()) {
    throw Error(
        fmt::format("'{}' is one argument too many; put --fail-if before a rule", more_texts_[0]),
        ExitStatus::kUsage);
  }
  for (const auto* texts : {&texts_, &more_texts_}) {
    for (const std::string& text : *texts) rules_.push_back(analysis::ParseRule(text, has_base_));
  }
  const auto takers = std::ranges::count_if(std::array{junit_path_, markdown_path_, page_path},
                                            NamesStandardOutput);
  if (takers > 1) {
    throw Error("only one file can go to standard output; give the other a name",
                ExitStatus::kUsage);
  }
  is_output_taken_ = takers == 1;
  if (!junit_path_.empty()) junit_.emplace(junit_path_);
  if (!markdown_path_.empty()) markdown_.emplace(markdown_path_);
}

void Gate::Read(Input& input, analysis::Evidence& evidence, std::vector<model::Sink*> more) {
  std::optional<explain::Explainer> explainer;
  more.push_back(&evidence.sink);
  if (markdown_ ||
      std::ranges::count(rules_, analysis::Rule::Metric::kProblems, &analysis::Rule::metric) != 0) {
    more.push_back(&explainer.emplace().sink());
  }
  analysis::Tee all(std::move(more));
  input.Read({evidence.name}, all, &evidence.coverage);
  all.Finish();
  if (!explainer) return;
  const std::vector<explain::Finding> findings = explainer->Explain();
  findings_ = explain::AsMarkdown(findings, evidence.name);
  for (const explain::Finding& finding : findings) {
    if (finding.is_problem)
      evidence.problems.push_back(finding.kind + ": " + explain::PlainSummary(finding));
  }
}

analysis::Judgement Gate::Judge(const analysis::Runs& base, const analysis::Runs& now,
                                const Input& input) const {
  analysis::Judgement judgement{"check", NameOfSide(now)};
  if (!base.empty()) {
    judgement = {
        "diff", NameOfSide(base) + " -> " + NameOfSide(now), {}, analysis::Overview(base, now)};
  }
  for (const analysis::Rule& rule : rules_) {
    analysis::Verdict& verdict = judgement.verdicts.emplace_back(analysis::Judge(rule, base, now));
    if (!is_strict_ || verdict.outcome != Outcome::kUndecided || verdict.had_nothing_to_judge)
      continue;
    verdict.outcome = Outcome::kFailed;
    verdict.detail += "; --strict fails on that";
  }
  const auto warn = [&](const analysis::Evidence& evidence, std::string_view which) {
    if (evidence.counts.by_type.empty()) {
      judgement.warnings.push_back(
          fmt::format("{} has no events, or none passes the filters", which));
    } else if (!evidence.losses.all().empty()) {
      judgement.warnings.push_back(
          fmt::format("{} {}, so its figures may be too low", which, evidence.losses.Describe()));
    }
  };
  const auto warn_of_each = [&](const analysis::Runs& runs, const char* one,
                                const char* of_several) {
    for (size_t run = 0; run < runs.size(); ++run) {
      warn(*runs[run], runs.size() == 1 ? one : fmt::format("{} {}", of_several, run + 1));
    }
  };
  warn_of_each(base, "the base", "base run");
  warn_of_each(now, base.empty() ? "the recording" : "the new recording", "new run");
  if (!base.empty() && !judgement.overview && rules_.empty()) {
    judgement.warnings.emplace_back(
        "the recordings have no kind of sample in common; record both with the same settings");
  }
  judgement.findings = findings_;
  judgement.is_damaged = input.damaged_places() > 0;
  if (judgement.is_damaged) judgement.warnings.emplace_back("only the undamaged parts were judged");
  return judgement;
}

int Gate::Publish(const analysis::Judgement& judgement) {
  if (junit_) {
    WriteJunit(judgement, *junit_);
    junit_->Commit();
  }
  if (markdown_) {
    WriteMarkdown(judgement, *markdown_);
    markdown_->Commit();
  }
  StringOutput text;
  WriteText(judgement, text);
  if (is_output_taken_) {
    fputs(text.bytes.c_str(), stderr);
  } else {
    StandardOutput().Write(text.bytes);
    FlushStandardOutput();
  }
  for (const std::string& warning : judgement.warnings) Tell(warning);
  for (const analysis::Verdict& verdict : judgement.verdicts) {
    if (verdict.outcome != Outcome::kError) continue;
    throw Error(fmt::format("--fail-if '{}': {}", verdict.rule, verdict.detail),
                ExitStatus::kUsage);
  }
  const bool has_failed = judgement.Count(Outcome::kFailed) > 0 || judgement.is_damaged;
  return static_cast<int>(has_failed ? ExitStatus::kCheckFailed : ExitStatus::kOk);
}

}  // namespace tailfin::cli
