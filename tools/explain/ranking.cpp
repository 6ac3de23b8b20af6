#include "tools/explain/ranking.hpp"

#include <algorithm>
#include <set>

namespace tailfin::explain {
namespace {

constexpr size_t kMostProblems = 50, kMostNotes = 6;

bool IsCauseOf(const Finding& cause, const Finding& symptom) {
  return cause.is_problem && cause.program == symptom.program &&
         cause.when.Overlaps(symptom.when) && std::ranges::count(cause.causes, symptom.kind) != 0;
}

bool IsOfWaiting(const Finding& finding) {
  return std::set<std::string_view>{"deadlock", "hang", "lock", "wait", "pinned"}.contains(
      finding.kind);
}

// Takes the finding at `at`, after its causes.
void Take(size_t at, std::vector<Finding>& findings, std::vector<bool>& is_taken,
          std::vector<Finding>& ranked) {
  if (is_taken[at]) return;
  is_taken[at] = true;
  for (size_t other = 0; other < findings.size(); ++other) {
    if (IsCauseOf(findings[other], findings[at])) Take(other, findings, is_taken, ranked);
  }
  const Finding& finding = findings[at];
  const auto says_the_same = [&](const Finding& earlier) {
    return earlier.program == finding.program && IsOfWaiting(earlier) && IsOfWaiting(finding) &&
           (earlier.kind == "hang" || earlier.kind == "deadlock") && earlier.kind != finding.kind &&
           !finding.methods.empty() && std::ranges::count(earlier.methods, finding.methods[0]) != 0;
  };
  if (std::ranges::none_of(ranked, says_the_same)) ranked.push_back(finding);
}

}  // namespace

void Rank(std::vector<Finding>& findings) {
  std::ranges::sort(findings, std::greater(), [](const Finding& finding) {
    return std::tie(finding.is_problem, finding.is_fatal, finding.cost, finding.summary);
  });
  const auto notes = std::ranges::find(findings, false, &Finding::is_problem);
  const auto problems = static_cast<size_t>(notes - findings.begin());
  if (findings.size() > problems + kMostNotes) findings.erase(notes + kMostNotes, findings.end());
  if (problems > kMostProblems) {
    findings.erase(findings.begin() + kMostProblems,
                   findings.begin() + static_cast<ptrdiff_t>(problems));
  }
  std::vector<Finding> ranked;
  std::vector<bool> is_taken(findings.size());
  for (size_t at = 0; at < findings.size(); ++at) Take(at, findings, is_taken, ranked);
  findings = std::move(ranked);
}

}  // namespace tailfin::explain
