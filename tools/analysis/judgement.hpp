// What `check` and `diff` found, for a terminal, a CI server and a pull request.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/output_file.hpp"
#include "tools/analysis/verdict.hpp"

namespace tailfin::analysis {

struct Judgement {
  std::string command;  // "check" or "diff"
  std::string subject;  // The files.
  std::vector<Verdict> verdicts = {};
  std::optional<Verdict> overview = {};
  std::vector<std::string> warnings = {};  // Sentences that hold no recorded text.
  std::string findings = {};               // Those of `explain`, as a list in Markdown.
  bool is_damaged = false;

  size_t Count(Outcome outcome) const;
};

void WriteText(const Judgement& judgement, Output& output);
// A test case for each rule; one with too little data to judge is skipped.
void WriteJunit(const Judgement& judgement, Output& output);
void WriteMarkdown(const Judgement& judgement, Output& output);

}  // namespace tailfin::analysis
