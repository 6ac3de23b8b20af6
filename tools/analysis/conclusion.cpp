#include "tools/analysis/conclusion.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tools/analysis/noise.hpp"

namespace tailfin::analysis {
namespace {

// A rule fails if the change is past its limit and is also too large to be chance. Asking instead
// that the excess over the limit be beyond chance would let most real regressions through.
Outcome Decide(const Rule& rule, const Reading& reading) {
  if (!rule.is_relative()) {
    return rule.Holds(reading.now, rule.limit) ? Outcome::kFailed : Outcome::kPassed;
  }
  const double change = reading.now - reading.base;
  const double allowed = rule.limit * (rule.limit_kind == Rule::Limit::kRatio ? reading.base : 1);
  const bool is_past = rule.Holds(change, allowed) && (change != 0 || reading.base != 0);
  // In the direction that fails. A rule such as `cpu > -5%` demands an improvement.
  const double direction = rule.looks_upwards() ? 1 : -1;
  const double beyond_doubt = direction * change - std::min(direction * allowed, 0.0);
  if (is_past) return beyond_doubt >= reading.noise ? Outcome::kFailed : Outcome::kUndecided;
  const bool could_be_past = direction * (allowed - change) < reading.noise;
  return could_be_past && reading.noise > std::abs(allowed) ? Outcome::kUndecided
                                                            : Outcome::kPassed;
}

}  // namespace

Reading Figures::Read(model::Unit unit, double noise_of_pair, double resolution) const {
  return {Mean(base), Mean(now),
          has_several_runs() ? NoiseOfRuns(base, now, resolution) : noise_of_pair, unit};
}

std::string DescribeChange(const Reading& reading) {
  const auto [base, now, noise, unit] = reading;
  std::string text = FormatQuantity(base, unit) + " -> " + FormatQuantity(now, unit);
  if (base == 0) return text;
  const bool has_noise = noise > 0 && std::isfinite(noise);
  return fmt::format("{} ({:+.1f}%{})", text, 100 * (now - base) / base,
                     has_noise ? fmt::format(", noise {:.1f}%", 100 * noise / base) : "");
}

Verdict Conclude(const Rule& rule, const Reading& reading) {
  Verdict verdict{rule.text, Decide(rule, reading)};
  verdict.detail =
      rule.is_relative() ? DescribeChange(reading) : FormatQuantity(reading.now, reading.unit);
  if (verdict.outcome == Outcome::kUndecided) {
    verdict.detail += "; too little data to judge, so record more runs a side or longer ones";
  }
  return verdict;
}

Verdict NothingMatches(const Rule& rule, bool has_base, std::string_view what,
                       std::string_view next_step) {
  return {rule.text,
          Outcome::kError,
          fmt::format("the rule matches nothing: {} no {}; {}",
                      has_base ? "both sides have" : "the recording has", what, next_step),
          {},
          false,
          true};
}

Verdict NoCollection(const Rule& rule, const Runs& runs) {
  // Tailfin's agent and the JDK's recorder both list the JVM's flags.
  const auto was_watched = [](const Evidence* run) {
    return run->counts.by_type.contains("jdk.BooleanFlag");
  };
  return NoneHappened(rule, "no garbage collection was recorded",
                      std::ranges::all_of(runs, was_watched));
}

Verdict NoneHappened(const Rule& rule, std::string_view what, bool was_watched) {
  return {rule.text, Outcome::kUndecided, fmt::format("nothing to judge: {}", what),
          {},        was_watched,         was_watched};
}

}  // namespace tailfin::analysis
