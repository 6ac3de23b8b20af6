#include "tools/explain/printing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "format/export/json.hpp"
#include "tools/analysis/markdown.hpp"

namespace tailfin::explain {
namespace {

namespace json = boost::json;
using exports::JsonText;

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return isalnum(c) != 0 ||
           std::string_view("_-./:,@").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : Printable(text)) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + '\'';
}

// A pattern has no parameters, and gives its commas, stars and exclamation marks a meaning.
std::optional<std::string> PatternFor(const std::string& method) {
  std::string name = method.substr(0, method.find('('));
  if (name.empty() || name.starts_with('-') || name.find_first_of(",*![ ") != std::string::npos)
    return std::nullopt;
  return name;
}

std::string Wrap(const std::string& text, std::string_view indent) {
  constexpr size_t kWidth = 96;
  std::string lines;
  for (std::string_view rest = text; !rest.empty();) {
    size_t end = rest.size() <= kWidth ? rest.size() : rest.rfind(' ', kWidth);
    if (end == std::string_view::npos) end = std::min(rest.find(' '), rest.size());
    lines += fmt::format("{}{}\n", indent, rest.substr(0, end));
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return lines;
}

std::string When(const Finding& finding) {
  if (finding.when.empty()) return "";
  const std::string from = model::FormatLocal(finding.when.from, 0);
  const std::string to = model::FormatLocal(finding.when.to, 0);
  constexpr size_t kDate = 11, kClock = 8;
  if (from.size() < kDate + kClock || to.size() < kDate + kClock) return "";
  const bool is_one_day = from.substr(0, kDate) == to.substr(0, kDate);
  const auto brief = [&](const std::string& time) {
    return is_one_day ? time.substr(kDate, kClock) : time.substr(0, kDate + kClock);
  };
  return from == to ? ", at " + brief(from) : fmt::format(", {} to {}", brief(from), brief(to));
}

json::value ValueOf(const analysis::Cell& cell) {
  if (const auto* const text = std::get_if<std::string>(&cell)) return json::value(JsonText(*text));
  if (const auto* const whole = std::get_if<int64_t>(&cell)) return *whole;
  const auto* const real = std::get_if<double>(&cell);
  return real != nullptr && std::isfinite(*real) ? json::value(*real) : json::value();
}

}  // namespace

std::string PlainSummary(const Finding& finding) {
  std::string text = finding.summary;
  std::erase_if(text, [](char c) { return c == kNameBegins || c == kNameEnds; });
  return text;
}

std::string NextCommand(const Finding& finding, const std::string& file) {
  const Proof& proof = finding.proof;
  const std::optional<std::string> pattern = PatternFor(proof.method);
  const bool is_of_method = proof.command == "view callers" || proof.command == "view callees";
  std::string command =
      fmt::format("tailfin {} {}", is_of_method && !pattern ? "view hot-methods" : proof.command,
                  ShellWord(file.starts_with('-') && file != "-" ? "./" + file : file));
  if (is_of_method && pattern) command += " --method " + ShellWord(*pattern);
  if ((is_of_method || proof.command == "view hot-methods") && proof.measure != "cpu")
    command += " --by " + proof.measure;
  if (proof.is_narrow && (is_of_method || proof.command == "view waits")) {
    command += fmt::format(" --from {} --to {}", model::FormatLocal(finding.when.from),
                           model::FormatLocal(finding.when.to));
  }
  if (proof.command == "threads" && finding.pid != 0)
    command += fmt::format(" --pid {}", finding.pid);
  return command;
}

std::string Headline(Findings findings) {
  const size_t problems = std::ranges::count(findings, true, &Finding::is_problem);
  return problems == 0 ? "No problem was found" : Counted(problems, "problem");
}

std::string AsText(Findings findings, const std::string& file) {
  std::string text = Headline(findings) + ".\n";
  for (const Finding& finding : findings) {
    text +=
        fmt::format("\n{}: {}{}\n{}  $ {}\n", finding.is_problem ? "PROBLEM" : "Note", finding.kind,
                    When(finding), Wrap(PlainSummary(finding), "  "), NextCommand(finding, file));
  }
  return text;
}

std::string AsJson(Findings findings, const std::string& file, const std::string& before) {
  std::string text = "[";
  for (const Finding& finding : findings) {
    json::array methods;
    for (const std::string& method : finding.methods) methods.emplace_back(JsonText(method));
    json::object evidence;
    for (const auto& [name, cell] : finding.evidence) evidence[name] = ValueOf(cell);
    const auto time = [&](model::Nanos end) {
      return finding.when.empty() ? json::value() : json::value(model::FormatUtc(end));
    };
    text += text.size() == 1 ? "\n" : ",\n";
    text += json::serialize(
        json::object{{"kind", finding.kind},
                     {"severity", finding.is_problem ? "problem" : "note"},
                     {"summary", JsonText(PlainSummary(finding))},
                     {"methods", std::move(methods)},
                     {"pid", finding.pid != 0 ? json::value(finding.pid) : json::value()},
                     {"from", time(finding.when.from)},
                     {"to", time(finding.when.to)},
                     {"evidence", std::move(evidence)},
                     {"next", JsonText(before + NextCommand(finding, file))}});
  }
  return text + (findings.empty() ? "]\n" : "\n]\n");
}

std::string AsMarkdown(Findings findings, const std::string& file, const std::string& before) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("- {} ({}{}): ", finding.is_problem ? "❌ **Problem**" : "Note",
                        finding.kind, When(finding));
    for (std::string_view rest = finding.summary; !rest.empty();) {
      const size_t begin = std::min(rest.find(kNameBegins), rest.size());
      const size_t end = std::min(rest.find(kNameEnds), rest.size());
      text += rest.substr(0, begin);
      if (begin < end) text += analysis::CodeSpan(rest.substr(begin + 1, end - begin - 1), false);
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    text +=
        fmt::format("\n  See {}\n", analysis::CodeSpan(before + NextCommand(finding, file), false));
  }
  return text;
}

}  // namespace tailfin::explain
