#include "agent/jvm/features/runtime/gc_log_line.hpp"

#include <algorithm>

namespace tailfin::jvm {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool StartsWithDigit(std::string_view text) {
  return !text.empty() && text[0] >= '0' && text[0] <= '9';
}

// Takes a number off the front, and multiplies it by `unit`. The JVM writes the decimal mark of the
// process's locale.
int64_t TakeNumber(std::string_view& text, int64_t unit = 1) {
  int64_t value = 0;
  for (; StartsWithDigit(text); text.remove_prefix(1)) value = value * 10 + (text[0] - '0');
  value *= unit;
  if (text.size() < 2 || (text[0] != '.' && text[0] != ',') || !StartsWithDigit(text.substr(1))) {
    return value;
  }
  for (text.remove_prefix(1); StartsWithDigit(text); text.remove_prefix(1)) {
    value += (text[0] - '0') * (unit /= 10);
  }
  return value;
}

// Empty unless the last word begins with a digit.
std::string_view LastNumericWord(std::string_view text) {
  const std::string_view word = text.substr(text.rfind(' ') + 1);
  return StartsWithDigit(word) && word.size() < text.size() ? word : std::string_view();
}

}  // namespace

std::optional<int64_t> NumberAfter(std::string_view text, std::string_view label, int64_t unit) {
  const size_t at = text.find(label);
  if (at == kNowhere) return std::nullopt;
  text.remove_prefix(at + label.size());
  return TakeNumber(text, unit);
}

GcLogLine::GcLogLine(std::string_view line) {
  constexpr int64_t kMegabyte = 1 << 20;
  if (const size_t end = line.find(") "); line.starts_with("GC(") && end != kNowhere) {
    id = NumberAfter(line, "GC(");
    line.remove_prefix(end + 2);
  }
  if (std::string_view word = LastNumericWord(line); word.ends_with('s')) {
    line.remove_suffix(word.size() + 1);
    duration = TakeNumber(word, word.ends_with("ms") ? 1'000'000 : 1'000'000'000);
  }
  // ZGC writes "16M(20%)->42M(52%)", and the others "16M->42M(80M)".
  if (std::string_view word = LastNumericWord(line); word.find("->") != kNowhere) {
    line.remove_suffix(word.size() + 1);
    used_after = NumberAfter(word, "->", kMegabyte);
    if (word.ends_with("M)")) committed = NumberAfter(word, "(", kMegabyte);
    used_before = TakeNumber(word, kMegabyte);
  }
  title = line;
}

std::optional<SafepointTimes> ParseSafepointLine(std::string_view line) {
  constexpr int64_t kSecond = 1'000'000'000;
  std::optional<int64_t> reaching, total;
  if (line.starts_with("Safepoint \"")) {
    reaching = NumberAfter(line, "Reaching safepoint: ");
    total = NumberAfter(line, "Total: ");
  } else if (line.starts_with("Total time for which")) {  // Before JDK 13.
    reaching = NumberAfter(line, "Stopping threads took: ", kSecond);
    total = NumberAfter(line, "were stopped: ", kSecond);
  }
  if (!reaching || !total) return std::nullopt;
  return SafepointTimes{*reaching, *total};
}

std::string_view FirstBracketed(std::string_view text) {
  const size_t open = text.find('(');
  int depth = 0;
  for (size_t at = open; at < text.size(); ++at) {
    if (text[at] == '(') ++depth;
    if (text[at] == ')' && --depth == 0) return text.substr(open + 1, at - open - 1);
  }
  return {};
}

}  // namespace tailfin::jvm
