#include "tools/analysis/sample_verdict.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "tools/analysis/conclusion.hpp"
#include "tools/analysis/coverage.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/noise.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;
using Metric = Rule::Metric;

constexpr size_t kNamedMethods = 3;
constexpr size_t kOverviewRows = 15;

// The samples of one side that a rule is about.
struct Selection {
  struct Run {
    const Sums* sums;
    Portion portion;
  };

  // `find` gives the measure of a run, if it has one.
  Selection(const Runs& evidence, const auto& find, const std::vector<bool>& matching_stacks) {
    static const Sums kNoSums;
    for (const Evidence* one : evidence) {
      const std::optional<MeasureId> id = find(one->profile);
      if (id) {
        measure = &one->profile.dictionary().measures[*id];
        units.insert(measure->unit);
      }
      Run& run = runs.emplace_back(Run{id ? &one->profile.sums(*id) : &kNoSums, {}});
      run.portion.whole = run.sums->total;
      for (const auto& [stack, tally] : run.sums->by_stack) {
        if (matching_stacks[stack]) run.portion.part += tally;
      }
      pooled.part += run.portion.part;
      pooled.whole += run.portion.whole;
    }
  }

  // For each run.
  std::vector<double> Weights(bool as_shares) const {
    std::vector<double> weights;
    for (const auto& [sums, portion] : runs) {
      const double whole = as_shares ? portion.whole.weight : 1;
      weights.push_back(whole > 0 ? portion.part.weight / whole : 0);
    }
    return weights;
  }

  // With the weights of an average run.
  std::vector<MethodSums> Methods(const CallTree& tree, const std::vector<bool>& stacks) const {
    std::vector<MethodSums> mean(tree.method_count());
    const auto count = static_cast<double>(runs.size());
    for (const Run& run : runs) {
      const std::vector<MethodSums> methods = SumByMethod(tree, *run.sums, &stacks);
      for (size_t id = 0; id < mean.size(); ++id) {
        mean[id].self.weight += methods[id].self.weight / count;
        mean[id].total.weight += methods[id].total.weight / count;
      }
    }
    return mean;
  }

  std::vector<Run> runs;
  Portion pooled;
  const Measure* measure = nullptr;
  std::set<Unit> units;
};

// However alike some runs come out, each is known only to about half a sample.
Reading Compare(const Selection& base, const Selection& now, bool as_shares, Unit unit) {
  const Figures figures{base.Weights(as_shares), now.Weights(as_shares)};
  const double resolution = std::max(Grain(base.pooled), Grain(now.pooled)) / 2;
  if (!as_shares) return figures.Read(unit, NoiseOfWeight(base.pooled, now.pooled), resolution);
  const double whole = now.pooled.whole.weight / static_cast<double>(now.runs.size());
  return figures.Read(Unit::kFraction, NoiseOfShare(base.pooled, now.pooled),
                      whole > 0 ? resolution / whole : 0);
}

// Keeps the `count` methods with the highest positive scores.
template <class Score>
std::vector<MethodId> Highest(const CallTree& tree, size_t count, Score score) {
  std::vector<std::pair<double, MethodId>> scored;
  for (MethodId id = 1; id < tree.method_count(); ++id) {
    if (const double value = score(id); value > 0) scored.emplace_back(-value, id);
  }
  std::sort(scored.begin(), scored.end());
  std::vector<MethodId> ids;
  for (size_t at = 0; at < std::min(count, scored.size()); ++at) ids.push_back(scored[at].second);
  return ids;
}

Table ListMethods(const CallTree& tree, const std::vector<MethodId>& ids, Unit unit,
                  const std::vector<MethodSums>* base, const std::vector<MethodSums>& now) {
  Table table{{{"total", unit}, {"self", unit}, {"method"}}};
  if (base != nullptr) {
    table.columns = {{"base", unit},
                     {"new", unit},
                     {"change", unit, true},
                     {"in itself", unit, true},
                     {"method"}};
  }
  std::set<MethodId> listed;
  for (const MethodId id : ids) {
    if (!listed.insert(id).second) continue;
    const auto& [self, total] = now[id];
    const std::string& name = tree.method(id).name;
    if (base == nullptr) {
      table.rows.push_back({Whole(total.weight), Whole(self.weight), name});
      continue;
    }
    const MethodSums& before = (*base)[id];
    table.rows.push_back({Whole(before.total.weight), Whole(total.weight),
                          Whole(total.weight - before.total.weight),
                          Whole(self.weight - before.self.weight), name});
  }
  return table;
}

// First the methods that the rule names, then those below them in which the time itself went.
Table FindCulprits(const Rule& rule, const CallTree& tree, Unit unit,
                   const std::vector<MethodSums>& base, const std::vector<MethodSums>& now) {
  const auto growth = [&](const Tally& before, const Tally& after) {
    if (!rule.is_relative()) return after.weight;
    return rule.looks_upwards() ? after.weight - before.weight : before.weight - after.weight;
  };
  const NamePattern pattern(rule.pattern);
  std::vector<MethodId> ids = Highest(tree, pattern.empty() ? 0 : kNamedMethods, [&](MethodId id) {
    const bool is_named = pattern.Matches(tree.method(id).name, tree.method(id).library);
    return is_named ? growth(base[id].total, now[id].total) : 0;
  });
  const std::vector<MethodId> leaves = Highest(tree, kMaxCulprits - ids.size(), [&](MethodId id) {
    return growth(base[id].self, now[id].self);
  });
  ids.insert(ids.end(), leaves.begin(), leaves.end());
  return ListMethods(tree, ids, unit, rule.is_relative() ? &base : nullptr, now);
}

// Such a rule is how a script sets its own limit for the CPU time that has no stack.
bool NamesMissingTime(const Rule& rule) {
  return rule.pattern == model::kNotSampledFrame || rule.pattern == model::kKernelFrame;
}

// The verdict, if the samples that the rule is about are missing.
std::optional<Verdict> JudgeAbsence(const Rule& rule, const Runs& new_runs, const Selection& base,
                                    const Selection& now) {
  const Advice& advice = new_runs[0]->advice;
  const bool has_base = !base.runs.empty();
  const bool none_matches = base.pooled.part.samples + now.pooled.part.samples == 0;
  const std::string next_step = advice.For(SettingOf(rule.measure));
  if (none_matches && !(NamesMissingTime(rule) && now.measure != nullptr)) {
    if (rule.measure == "lock")
      return NoneHappened(rule, "no such wait; " + next_step, advice.WasOn("lock"));
    if (rule.measure == "live")
      return NoneHappened(rule, "no such live object; " + next_step, advice.WasOn("leaks"));
    if (rule.measure == "gc") return NoCollection(rule, new_runs);
    const bool has_samples = now.measure != nullptr || base.measure != nullptr;
    Verdict verdict = NothingMatches(
        rule, has_base, rule.measure + (has_samples ? " sample in such a method" : " samples"),
        next_step);
    verdict.lacks_subject = has_samples;
    return verdict;
  }
  if (now.measure != nullptr) return std::nullopt;
  return Verdict{
      rule.text, Outcome::kUndecided,
      fmt::format("too little data to judge: the new recording has no {} samples", rule.measure)};
}

// The method may have used any of the time that has no stack, so nothing clears it.
std::optional<Verdict> JudgeCoverage(const Rule& rule, const Runs& runs, const Selection& side) {
  if (rule.measure != "cpu" || rule.pattern.empty() || NamesMissingTime(rule)) return std::nullopt;
  for (size_t run = 0; run < runs.size(); ++run) {
    const Coverage& coverage = runs[run]->coverage;
    CpuCoverage cpu = coverage.All();
    const bool is_all_low = cpu.IsLow();
    if (!is_all_low) {
      // One blind process among many matters only if it could hide much of this method's time.
      cpu = coverage.OfLowProcesses();
      const auto matched =
          static_cast<model::Nanos>(std::min(side.runs[run].portion.part.weight, 1e18));
      if (!IsCoverageLow(matched + cpu.without_stack(), cpu.without_stack())) continue;
    }
    return Verdict{
        rule.text, Outcome::kFailed,
        fmt::format(
            "coverage is too low to judge a method: in {}{}, only {} of CPU time has a stack. {}",
            is_all_low ? "" : "some processes of ",
            runs.size() == 1 ? "the recording" : fmt::format("run {}", run + 1), cpu.Describe(),
            cpu.Explain())};
  }
  return std::nullopt;
}

// A percentage needs only that the recordings agree on the unit; any other limit has its own.
bool CanCompareWeights(const Rule& rule, const Selection& base, const Selection& now) {
  std::set<Unit> units = now.units;
  if (rule.is_relative()) units.insert(base.units.begin(), base.units.end());
  return units.size() == 1 && (rule.limit_kind == Rule::Limit::kRatio || units.contains(rule.unit));
}

}  // namespace

Verdict JudgeSamples(const Rule& rule, const Runs& base_runs, const Runs& new_runs) {
  const CallTree& tree = new_runs[0]->profile.dictionary().tree;
  const std::vector<bool> stacks = NamePattern(rule.pattern).MatchStacks(tree);
  const auto find = [&](const Profile& profile) { return profile.Find(rule.measure); };
  const Selection base(base_runs, find, stacks);
  const Selection now(new_runs, find, stacks);
  std::optional<Verdict> blind = JudgeCoverage(rule, new_runs, now);
  if (!blind && rule.is_relative() && (blind = JudgeCoverage(rule, base_runs, base)))
    blind->detail.insert(0, "the base's ");
  if (auto absence = JudgeAbsence(rule, new_runs, base, now)) return blind.value_or(*absence);

  const Unit unit = now.measure->unit;
  if (rule.metric == Metric::kWeight && !CanCompareWeights(rule, base, now)) {
    return {rule.text, Outcome::kError,
            "a recording does not say how much each of its samples stands for; use share(METHOD), "
            "or a percentage between two recordings of one kind"};
  }

  Verdict verdict = Conclude(rule, Compare(base, now, rule.metric == Metric::kShare, unit));
  if (blind && verdict.outcome != Outcome::kFailed) return *blind;
  if (verdict.outcome == Outcome::kFailed && rule.measure != "gc") {
    verdict.culprits =
        FindCulprits(rule, tree, unit, base.Methods(tree, stacks), now.Methods(tree, stacks));
  }
  return verdict;
}

std::optional<Verdict> Overview(const Runs& base_runs, const Runs& new_runs) {
  const Dictionary& dictionary = new_runs[0]->profile.dictionary();
  const CallTree& tree = dictionary.tree;
  std::optional<MeasureId> common;
  for (const auto& [id, sums] : new_runs[0]->profile.all_sums()) {
    if (!base_runs[0]->profile.all_sums().contains(id)) continue;
    if (!common || dictionary.measures[id] < dictionary.measures[*common]) common = id;
  }
  if (!common) return std::nullopt;

  const Measure& measure = dictionary.measures[*common];
  const std::vector<bool> stacks(tree.node_count(), true);
  const auto find = [&](const Profile& /*profile*/) { return common; };
  const Selection base(base_runs, find, stacks);
  const Selection now(new_runs, find, stacks);
  const std::vector<MethodSums> old_methods = base.Methods(tree, stacks);
  const std::vector<MethodSums> new_methods = now.Methods(tree, stacks);
  const std::vector<MethodId> ids = Highest(tree, kOverviewRows, [&](MethodId id) {
    return std::abs(new_methods[id].self.weight - old_methods[id].self.weight);
  });
  Reading reading = Compare(base, now, false, measure.unit);
  if (!measure.is_sampled && base_runs.size() + new_runs.size() == 2) reading.noise = 0;
  return Verdict{measure.name, Outcome::kPassed, DescribeChange(reading),
                 ListMethods(tree, ids, measure.unit, &old_methods, new_methods)};
}

}  // namespace tailfin::analysis
