#include "tools/analysis/sample_verdict.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "tools/analysis/conclusion.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/noise.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;
using Metric = Rule::Metric;

constexpr size_t kNamedMethods = 3;
constexpr size_t kOverviewRows = 15;

// The samples of one recording that a rule is about.
struct Selection {
  Selection(const Evidence* evidence, std::string_view measure_name,
            const std::vector<bool>& matching_stacks) {
    if (evidence != nullptr) measure = evidence->profile.Find(measure_name);
    if (!measure) return;
    sums = &evidence->profile.sums(*measure);
    portion.whole = sums->total;
    for (const auto& [stack, tally] : sums->by_stack) {
      if (matching_stacks[stack]) portion.part += tally;
    }
  }

  double share() const {
    return portion.whole.weight > 0 ? portion.part.weight / portion.whole.weight : 0;
  }
  std::vector<MethodSums> Methods(const CallTree& tree, const std::vector<bool>& stacks) const {
    return SumByMethod(tree, sums != nullptr ? *sums : Sums(), &stacks);
  }

  std::optional<MeasureId> measure;
  const Sums* sums = nullptr;
  Portion portion;
};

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

// The verdict, if the samples that the rule is about are missing.
std::optional<Verdict> JudgeAbsence(const Rule& rule, bool has_base, const Selection& base,
                                    const Selection& now) {
  const bool none_matches = base.portion.part.samples + now.portion.part.samples == 0;
  if (none_matches) {
    if (rule.measure == "lock") return NoneHappened(rule, "no such wait, or no --lock");
    if (rule.measure == "live") return NoneHappened(rule, "no such live object, or no --leaks");
    if (rule.measure == "gc") return NoneHappened(rule, kNoCollection);
  }
  if (!now.measure && !base.measure) {
    return NothingMatches(rule, has_base, rule.measure + " samples",
                          "record with --" + rule.measure);
  }
  if (none_matches) {
    return NothingMatches(rule, has_base, rule.measure + " sample in such a method",
                          "`tailfin view hot-methods FILE` shows the names");
  }
  if (now.measure) return std::nullopt;
  return Verdict{
      rule.text, Outcome::kUndecided,
      fmt::format("too little data to judge: the new recording has no {} samples", rule.measure)};
}

// A percentage needs only that the recordings agree on the unit; any other limit has its own.
bool CanCompareWeights(const Rule& rule, Unit base, Unit now) {
  if (rule.limit_kind == Rule::Limit::kRatio && base == now) return true;
  return now == rule.unit && (!rule.is_relative() || base == now);
}

}  // namespace

Verdict JudgeSamples(const Rule& rule, const Evidence* base_evidence, const Evidence& evidence) {
  const Dictionary& dictionary = evidence.profile.dictionary();
  const std::vector<bool> stacks = NamePattern(rule.pattern).MatchStacks(dictionary.tree);
  const Selection base(base_evidence, rule.measure, stacks);
  const Selection now(&evidence, rule.measure, stacks);
  if (auto absence = JudgeAbsence(rule, base_evidence != nullptr, base, now)) return *absence;

  const Measure& measure = dictionary.measures[*now.measure];
  const Unit unit = measure.unit;
  const Unit base_unit = base.measure ? dictionary.measures[*base.measure].unit : unit;
  if (rule.metric == Metric::kWeight && !CanCompareWeights(rule, base_unit, unit)) {
    return {rule.text, Outcome::kError,
            "a recording does not say how much each of its samples stands for; use share(METHOD), "
            "or a percentage between two recordings of one kind"};
  }

  Verdict verdict =
      Conclude(rule, rule.metric == Metric::kShare
                         ? Reading{base.share(), now.share(),
                                   NoiseOfShare(base.portion, now.portion), Unit::kFraction}
                         : Reading{base.portion.part.weight, now.portion.part.weight,
                                   NoiseOfWeight(base.portion, now.portion), unit});
  if (verdict.outcome == Outcome::kUndecided && measure.is_sampled)
    verdict.detail += " or sample more often";
  if (verdict.outcome == Outcome::kFailed && rule.measure != "gc") {
    verdict.culprits =
        FindCulprits(rule, dictionary.tree, unit, base.Methods(dictionary.tree, stacks),
                     now.Methods(dictionary.tree, stacks));
  }
  return verdict;
}

std::optional<Verdict> Overview(const Evidence& base, const Evidence& now) {
  const Dictionary& dictionary = now.profile.dictionary();
  const CallTree& tree = dictionary.tree;
  std::optional<MeasureId> common;
  for (const auto& [id, sums] : now.profile.all_sums()) {
    if (!base.profile.all_sums().contains(id)) continue;
    if (!common || dictionary.measures[id] < dictionary.measures[*common]) common = id;
  }
  if (!common) return std::nullopt;

  const Measure& measure = dictionary.measures[*common];
  const Sums& before = base.profile.sums(*common);
  const Sums& after = now.profile.sums(*common);
  const std::vector<MethodSums> old_methods = SumByMethod(tree, before);
  const std::vector<MethodSums> new_methods = SumByMethod(tree, after);
  const std::vector<MethodId> ids = Highest(tree, kOverviewRows, [&](MethodId id) {
    return std::abs(new_methods[id].self.weight - old_methods[id].self.weight);
  });
  const double noise =
      measure.is_sampled ? NoiseOfWeight({before.total, {}}, {after.total, {}}) : 0;
  return Verdict{measure.name, Outcome::kPassed,
                 DescribeChange({before.total.weight, after.total.weight, noise, measure.unit}),
                 ListMethods(tree, ids, measure.unit, &old_methods, new_methods)};
}

}  // namespace tailfin::analysis
