#include "tools/cli/gate.hpp"

#include <fmt/core.h>

#include "tools/cli/verb.hpp"

namespace tailfin::cli {

using analysis::Outcome;

void Gate::Declare(Options options) {
  options.Add({"--fail-if", "RULE...", "Exit with 1 if this holds; see below", !has_base_}, texts_);
  options.Add({"RULE", "", "Further rules after the first --fail-if"}, more_texts_);
  options.Add({"--junit", "FILE", "Write JUnit XML, with a test case for each rule"}, junit_path_);
  options.Add({"--markdown", "FILE", "Write a summary for a pull request"}, markdown_path_);
}

void Gate::Prepare() {
  if (texts_.empty() && !more_texts_.empty()) {
    throw Error(
        fmt::format("'{}' is one argument too many; put --fail-if before a rule", more_texts_[0]),
        ExitStatus::kUsage);
  }
  for (const auto* texts : {&texts_, &more_texts_}) {
    for (const std::string& text : *texts) rules_.push_back(analysis::ParseRule(text, has_base_));
  }
  if (junit_path_ == "-" || markdown_path_ == "-") {
    throw Error("--junit and --markdown write a file, and not standard output; give its name",
                ExitStatus::kUsage);
  }
  if (!junit_path_.empty()) junit_.emplace(junit_path_);
  if (!markdown_path_.empty()) markdown_.emplace(markdown_path_);
}

analysis::Findings Gate::Judge(const analysis::Evidence* base, const analysis::Evidence& now,
                               const Input& input) const {
  analysis::Findings findings{"check", now.name};
  if (base != nullptr) {
    findings = {"diff", base->name + " -> " + now.name, {}, analysis::Overview(*base, now)};
  }
  for (const analysis::Rule& rule : rules_) {
    findings.verdicts.push_back(analysis::Judge(rule, base, now));
  }
  const auto warn = [&](const analysis::Evidence& evidence, std::string_view which) {
    if (evidence.counts.by_type.empty()) {
      findings.warnings.push_back(
          fmt::format("{} has no events, or none passes the filters", which));
    } else if (!evidence.losses.all().empty()) {
      findings.warnings.push_back(
          fmt::format("{} {}, so its figures may be too low", which, evidence.losses.Describe()));
    }
  };
  if (base != nullptr) warn(*base, "the base");
  warn(now, base != nullptr ? "the new recording" : "the recording");
  if (base != nullptr && !findings.overview && rules_.empty()) {
    findings.warnings.emplace_back(
        "the recordings have no kind of sample in common; record both with the same settings");
  }
  findings.is_damaged = input.damaged_places() > 0;
  if (findings.is_damaged) findings.warnings.emplace_back("only the undamaged parts were judged");
  return findings;
}

int Gate::Publish(const analysis::Findings& findings) {
  if (junit_) {
    WriteJunit(findings, *junit_);
    junit_->Commit();
  }
  if (markdown_) {
    WriteMarkdown(findings, *markdown_);
    markdown_->Commit();
  }
  StandardOutput output;
  WriteText(findings, output);
  fflush(stdout);
  for (const std::string& warning : findings.warnings) Tell(warning);
  for (const analysis::Verdict& verdict : findings.verdicts) {
    if (verdict.outcome != Outcome::kError) continue;
    throw Error(fmt::format("--fail-if '{}': {}", verdict.rule, verdict.detail),
                ExitStatus::kUsage);
  }
  const bool has_failed = findings.Count(Outcome::kFailed) > 0 || findings.is_damaged;
  return static_cast<int>(has_failed ? ExitStatus::kCheckFailed : ExitStatus::kOk);
}

}  // namespace tailfin::cli
