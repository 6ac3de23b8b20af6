#include "tools/analysis/judgement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/base/string_output.hpp"
#include "common/base/text.hpp"
#include "tools/analysis/markdown.hpp"

namespace tailfin::analysis {
namespace {

struct OutcomeNames {
  const char* word;
  const char* markdown;
  const char* junit_element;
};

const OutcomeNames& NamesOf(Outcome outcome) {
  static constexpr std::array<OutcomeNames, 4> kNames{{
      {"ok", "✅ passed", ""},
      {"UNSURE", "⚠️ too little data", "skipped"},
      {"FAILED", "❌ **failed**", "failure"},
      {"ERROR", "❌ **error**", "error"},
  }};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string TableText(const Table& table, std::string_view indent) {
  if (table.rows.empty()) return "";
  StringOutput lines;
  Print(table, TableStyle::kText, lines);
  std::string indented;
  for (const char c : lines.bytes) {
    if (indented.empty() || indented.back() == '\n') indented += indent;
    indented += c;
  }
  return indented;
}

// `text` is printable, but for line ends.
std::string Xml(std::string_view text) {
  std::string escaped;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with("\uFFFE") || text.starts_with("\uFFFF")) {
      escaped += "\uFFFD";  // XML has no way to write these two.
      text.remove_prefix(2);
      continue;
    }
    const size_t special = std::string_view("<>&\"").find(text[0]);
    constexpr std::array kEntities{"&lt;", "&gt;", "&amp;", "&quot;"};
    escaped += special == std::string_view::npos ? text.substr(0, 1) : kEntities.at(special);
  }
  return escaped;
}

std::string MarkdownTable(const Table& table) {
  if (table.rows.empty()) return "";
  // Readers look for the name first.
  const size_t name = table.columns.size() - 1;
  std::string heading = "\n| " + table.columns[name].name + " |";
  std::string rule = "\n|---|";
  for (size_t index = 0; index < name; ++index) {
    heading += ' ' + table.columns[index].name + " |";
    rule += "---:|";
  }
  std::string text = heading + rule + '\n';
  for (const Row& row : table.rows) {
    text += "| " + CodeSpan(std::get<std::string>(row[name]), true) + " |";
    for (size_t index = 0; index < name; ++index) {
      text += ' ' + CellText(row[index], table.columns[index]) + " |";
    }
    text += '\n';
  }
  return text;
}

std::string Headline(const Judgement& judgement) {
  const size_t rules = judgement.verdicts.size();
  const size_t failed = judgement.Count(Outcome::kFailed) + judgement.Count(Outcome::kError);
  const size_t undecided = judgement.Count(Outcome::kUndecided);
  if (failed > 0) return fmt::format("{} of {} failed", failed, Counted(rules, "rule"));
  if (judgement.is_damaged) return "a recording is damaged";
  if (undecided > 0) {
    return fmt::format("too little data to judge {} of {}", undecided, Counted(rules, "rule"));
  }
  return rules == 0 ? "what changed" : Counted(rules, "rule") + " passed";
}

}  // namespace

size_t Judgement::Count(Outcome outcome) const {
  return std::count_if(verdicts.begin(), verdicts.end(),
                       [&](const Verdict& verdict) { return verdict.outcome == outcome; });
}

void WriteText(const Judgement& judgement, Output& output) {
  for (const Verdict& verdict : judgement.verdicts) {
    output.Write(fmt::format("{:<8}{}: {}\n{}", NamesOf(verdict.outcome).word,
                             Printable(verdict.rule), verdict.detail,
                             TableText(verdict.culprits, "        ")));
  }
  if (judgement.overview && judgement.verdicts.empty()) {
    output.Write(fmt::format("{}: {}\n{}", Printable(judgement.overview->rule),
                             judgement.overview->detail,
                             TableText(judgement.overview->culprits, "  ")));
  }
}

void WriteJunit(const Judgement& judgement, Output& output) {
  std::vector<Verdict> cases = judgement.verdicts;
  if (judgement.is_damaged) {
    cases.push_back({"the recordings are whole", Outcome::kFailed, "see `tailfin verify FILE`"});
  }
  const std::string counts =
      fmt::format(R"(tests="{}" failures="{}" errors="{}")", cases.size(),
                  judgement.Count(Outcome::kFailed) + (judgement.is_damaged ? 1 : 0),
                  judgement.Count(Outcome::kError));
  output.Write(
      fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
                  "  <testsuite name=\"tailfin {1} {2}\" {0} skipped=\"{3}\" time=\"0\">\n",
                  counts, judgement.command, Xml(Printable(judgement.subject)),
                  judgement.Count(Outcome::kUndecided)));
  for (const Verdict& verdict : cases) {
    output.Write(fmt::format("    <testcase classname=\"tailfin.{}\" name=\"{}\" time=\"0\">\n",
                             judgement.command, Xml(Printable(verdict.rule))));
    const std::string body = Xml(verdict.detail + '\n' + TableText(verdict.culprits, ""));
    output.Write(verdict.outcome == Outcome::kPassed
                     ? fmt::format("      <system-out>{}</system-out>\n", body)
                     : fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n",
                                   NamesOf(verdict.outcome).junit_element, Xml(verdict.detail),
                                   body));
    output.Write("    </testcase>\n");
  }
  output.Write(fmt::format("    <system-err>{}</system-err>\n  </testsuite>\n</testsuites>\n",
                           Xml(fmt::format("{}", fmt::join(judgement.warnings, "\n")))));
}

void WriteMarkdown(const Judgement& judgement, Output& output) {
  output.Write(fmt::format("## Tailfin: {}\n\n{}\n", Headline(judgement),
                           CodeSpan(judgement.subject, false)));
  for (const std::string& warning : judgement.warnings) {
    output.Write(fmt::format("\n> **Warning:** {}\n", warning));
  }
  if (!judgement.verdicts.empty())
    output.Write("\n| fail if | result | measured |\n|---|---|---|\n");
  for (const Verdict& verdict : judgement.verdicts) {
    output.Write(fmt::format("| {} | {} | {} |\n", CodeSpan(verdict.rule, true),
                             NamesOf(verdict.outcome).markdown, verdict.detail));
  }
  for (const Verdict& verdict : judgement.verdicts) {
    if (verdict.culprits.rows.empty()) continue;
    output.Write(fmt::format("\n### Behind {}\n{}", CodeSpan(verdict.rule, false),
                             MarkdownTable(verdict.culprits)));
  }
  if (!judgement.findings.empty()) output.Write("\n### Findings\n\n" + judgement.findings);
  if (const auto& overview = judgement.overview) {
    output.Write(
        fmt::format("\n<details{}><summary>Largest changes</summary>\n\n{}: {}\n{}\n</details>\n",
                    judgement.verdicts.empty() ? " open" : "", CodeSpan(overview->rule, false),
                    overview->detail, MarkdownTable(overview->culprits)));
  }
}

}  // namespace tailfin::analysis
