#include "tools/analysis/rule.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>

#include "common/base/error.hpp"
#include "common/settings/units.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;
using Metric = Rule::Metric;
using Comparison = Rule::Comparison;

struct MetricName {
  std::string_view name;
  Metric metric;
  Unit unit;
  const char* measure = "";
};

constexpr std::array<MetricName, 19> kMetrics{{
    {"cpu", Metric::kWeight, Unit::kNanoseconds, "cpu"},
    {"wall", Metric::kWeight, Unit::kNanoseconds, "wall"},
    {"runnable", Metric::kWeight, Unit::kNanoseconds, "runnable"},
    {"elapsed", Metric::kWeight, Unit::kNanoseconds, "elapsed"},
    {"lock", Metric::kWeight, Unit::kNanoseconds, "lock"},
    {"alloc", Metric::kWeight, Unit::kBytes, "alloc"},
    {"leaks", Metric::kWeight, Unit::kBytes, "live"},
    {"live", Metric::kWeight, Unit::kBytes, "live"},
    {"gc", Metric::kWeight, Unit::kNanoseconds, "gc"},
    {"heap", Metric::kHeap, Unit::kBytes},
    {"share", Metric::kShare, Unit::kFraction, "cpu"},
    {"max", Metric::kQuantile, Unit::kNanoseconds},
    {"mean", Metric::kMean, Unit::kNanoseconds},
    {"count", Metric::kCount, Unit::kNone},
    {"calls", Metric::kCalls, Unit::kNone},
    {"loops", Metric::kLoops, Unit::kNone},
    {"dropped", Metric::kDropped, Unit::kNone},
    {"problems", Metric::kProblems, Unit::kNone},
    {"exceptions", Metric::kWeight, Unit::kNone, "exceptions"},
}};

// Longer spellings come before their prefixes.
constexpr std::array<std::pair<std::string_view, Comparison>, 11> kComparisons{{
    {">=", Comparison::kAtLeast},
    {"=>", Comparison::kAtLeast},
    {"≥", Comparison::kAtLeast},
    {"<=", Comparison::kAtMost},
    {"=<", Comparison::kAtMost},
    {"≤", Comparison::kAtMost},
    {"==", Comparison::kEqual},
    {"!=", Comparison::kUnequal},
    {">", Comparison::kAbove},
    {"<", Comparison::kBelow},
    {"=", Comparison::kEqual},
}};

std::optional<double> ParseNumber(std::string_view text) {
  text = Trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const bool is_valid = error == std::errc() && end == text.end() && std::isfinite(number);
  return is_valid && number >= 0 ? std::optional(number) : std::nullopt;
}

// "99", "99.9" and "999", as in p999.
std::optional<double> ParsePercentile(std::string digits) {
  if (digits.starts_with("99") && digits.find('.') == std::string::npos)
    digits.insert(digits.begin() + 2, '.');
  const auto percent = ParseNumber(digits);
  if (!percent || *percent == 0 || *percent > 100) return std::nullopt;
  return *percent / 100;
}

void ParseMetric(std::string_view& rest, Rule& rule) {
  const std::string_view word = rest.substr(0, rest.find_first_of(" \t(<>=!\xe2"));
  rest = Trim(rest.substr(word.size()));
  const std::string name = Lowercase(word);
  const auto* const known = std::find_if(kMetrics.begin(), kMetrics.end(),
                                         [&](const auto& entry) { return entry.name == name; });
  const auto quantile = name.starts_with('p') ? ParsePercentile(name.substr(1)) : std::nullopt;
  if (known == kMetrics.end() && !quantile) {
    throw Error(
        "begin with cpu, share, wall, runnable, elapsed, alloc, leaks, lock, gc, heap, "
        "exceptions, a percentile such as p99, mean, max, count, calls, loops, dropped or "
        "problems");
  }
  rule.metric = quantile ? Metric::kQuantile : known->metric;
  rule.unit = quantile ? Unit::kNanoseconds : known->unit;
  rule.measure = quantile ? "" : known->measure;
  rule.quantile = quantile.value_or(1);

  if (rest.starts_with('(')) {
    // The pattern may hold brackets of its own, as in `operator()`; a limit holds none.
    const size_t close = rest.rfind(')');
    if (close == std::string_view::npos) throw Error("close the bracket");
    rule.pattern = Trim(rest.substr(1, close - 1));
    rest = Trim(rest.substr(close + 1));
  }
  if (rule.metric == Metric::kDropped && !rule.pattern.empty()) {
    throw Error("what was dropped has no name; write 'dropped > 0'");
  }
  if (rule.metric == Metric::kProblems && !rule.pattern.empty())
    throw Error("it counts problems of every kind; write 'problems > 0'");
  const bool is_of_collector = rule.metric == Metric::kHeap || rule.measure == "gc";
  if (is_of_collector && !rule.pattern.empty()) {
    throw Error(fmt::format("{} belongs to no method; drop the brackets", name));
  }
  if (rule.measure.empty() && Lowercase(rule.pattern) == kHoldsPattern) {
    rule.pattern = rule.metric == Rule::Metric::kCount ? "jdk.GCPhasePause" : kHoldsPattern;
  }
  if (rule.metric != Metric::kDropped && rule.metric != Metric::kProblems &&
      rule.metric != Metric::kWeight && !is_of_collector && rule.pattern.empty()) {
    throw Error(fmt::format("name a method or an event, as in {}(Svc.handle)", name));
  }
}

void ParseComparison(std::string_view& rest, Rule& rule) {
  for (const auto& [spelling, comparison] : kComparisons) {
    if (!rest.starts_with(spelling)) continue;
    rule.comparison = comparison;
    rest = Trim(rest.substr(spelling.size()));
    return;
  }
  throw Error("add a comparison and put the whole rule in quotes, as in 'cpu > +10%'");
}

double ParseQuantity(std::string_view text, Unit unit) {
  if (unit == Unit::kNone) {
    if (const auto number = ParseNumber(text)) return *number;
    throw Error("end with a number, or with a change such as +10%");
  }
  if (unit == Unit::kFraction)
    throw Error("end with a share such as 25%, or a change such as +10%");
  const bool is_size = unit == Unit::kBytes;
  if (const auto amount = is_size ? settings::ParseSize(text) : settings::ParseDuration(text)) {
    return static_cast<double>(*amount);
  }
  throw Error(fmt::format("{}, or a change such as +10%",
                          is_size ? settings::kSizeHint : settings::kDurationHint));
}

void ParseLimit(std::string_view text, bool has_base, Rule& rule) {
  const bool is_signed = text.starts_with('+') || text.starts_with('-');
  const double sign = text.starts_with('-') ? -1 : 1;
  text.remove_prefix(is_signed ? 1 : 0);
  if (!text.ends_with('%')) {
    rule.limit_kind = is_signed ? Rule::Limit::kChange : Rule::Limit::kValue;
    rule.limit = sign * ParseQuantity(text, rule.unit);
    return;
  }
  const auto percent = ParseNumber(text.substr(0, text.size() - 1));
  if (!percent) throw Error("write a percentage with a point, as in +2.5%");
  rule.limit = sign * *percent / 100;
  if (is_signed) {
    rule.limit_kind = Rule::Limit::kRatio;
  } else if (rule.metric == Metric::kWeight && !rule.pattern.empty() && !has_base) {
    rule.metric = Metric::kShare;
    rule.unit = Unit::kFraction;
  } else if (rule.metric != Metric::kShare) {
    throw Error(
        fmt::format("write +{0} for growth in `tailfin diff`, or 'share(METHOD) > {0}' "
                    "for a part of all CPU time",
                    Trim(text)));
  }
}

}  // namespace

bool Rule::Holds(double left, double right) const {
  // A change of exactly 10% must not pass +10% by a rounding error.
  const bool is_equal = std::abs(left - right) <= 1e-12 * std::abs(right);
  switch (comparison) {
    case Comparison::kAbove:
      return left > right && !is_equal;
    case Comparison::kAtLeast:
      return left > right || is_equal;
    case Comparison::kBelow:
      return left < right && !is_equal;
    case Comparison::kAtMost:
      return left < right || is_equal;
    default:
      return is_equal == (comparison == Comparison::kEqual);
  }
}

Rule ParseRule(const std::string& text, bool has_base) try {
  std::string_view rest = Trim(text);
  Rule rule{std::string(rest)};
  ParseMetric(rest, rule);
  ParseComparison(rest, rule);
  ParseLimit(rest, has_base, rule);
  if (rule.is_relative() && !has_base) {
    throw Error("a change needs two recordings; use `tailfin diff BASE NEW`, or drop the sign");
  }
  if (rule.is_relative() && rule.comparison >= Comparison::kEqual) {
    throw Error("compare a change with > or <");
  }
  return rule;
} catch (const Error& error) {
  throw Error(fmt::format("--fail-if '{}': {}", text, error.what()), ExitStatus::kUsage);
}

}  // namespace tailfin::analysis
