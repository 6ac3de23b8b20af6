#include "tools/analysis/verdict.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "format/base/text.hpp"
#include "format/wire/units.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/noise.hpp"

namespace tailfin::analysis {
namespace {

using model::Unit;
using Metric = Rule::Metric;

constexpr size_t kNamedMethods = 3;
constexpr size_t kCulprits = 8;
constexpr size_t kOverviewRows = 15;

struct Reading {
  double base = 0;
  double now = 0;
  double noise = 0;  // Of their difference.
  Unit unit = Unit::kNone;
};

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
    verdict.detail += "; too little data to judge, so record more";
  }
  return verdict;
}

Verdict NothingMatches(const Rule& rule, bool has_base, std::string_view what,
                       std::string_view next_step) {
  return {rule.text, Outcome::kError,
          fmt::format("the rule matches nothing: {} no {}; {}",
                      has_base ? "both recordings have" : "the recording has", what, next_step)};
}

// A healthy program may have no lock wait, leak or pause, so having none must not fail its build.
Verdict NoneHappened(const Rule& rule, std::string_view what) {
  return {rule.text, Outcome::kUndecided, fmt::format("nothing to judge: {}", what)};
}

constexpr const char* kNoCollection = "no garbage collection was recorded";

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
  const std::vector<MethodId> leaves = Highest(tree, kCulprits - ids.size(), [&](MethodId id) {
    return growth(base[id].self, now[id].self);
  });
  ids.insert(ids.end(), leaves.begin(), leaves.end());
  return ListMethods(tree, ids, unit, rule.is_relative() ? &base : nullptr, now);
}

Verdict JudgeSamples(const Rule& rule, const Evidence* base_evidence, const Evidence& evidence) {
  const Dictionary& dictionary = evidence.profile.dictionary();
  const std::vector<bool> stacks = NamePattern(rule.pattern).MatchStacks(dictionary.tree);
  const Selection base(base_evidence, rule.measure, stacks);
  const Selection now(&evidence, rule.measure, stacks);
  const auto measure = now.measure ? now.measure : base.measure;
  if (base.portion.part.samples + now.portion.part.samples == 0) {
    if (rule.measure == "lock") return NoneHappened(rule, "no such wait, or no --lock");
    if (rule.measure == "live") return NoneHappened(rule, "no such live object, or no --leaks");
    if (rule.measure == "gc") return NoneHappened(rule, kNoCollection);
  }
  if (!measure) {
    return NothingMatches(rule, base_evidence != nullptr, rule.measure + " samples",
                          "record with --" + rule.measure);
  }
  if (base.portion.part.samples + now.portion.part.samples == 0) {
    return NothingMatches(rule, base_evidence != nullptr, rule.measure + " sample in such a method",
                          "`tailfin view hot-methods FILE` shows the names");
  }
  if (!now.measure) {
    return {
        rule.text, Outcome::kUndecided,
        fmt::format("too little data to judge: the new recording has no {} samples", rule.measure)};
  }

  const Unit unit = dictionary.measures[*measure].unit;
  const bool compares_counts = rule.limit_kind == Rule::Limit::kRatio &&
                               (!base.measure || dictionary.measures[*base.measure].unit == unit);
  const bool lacks_unit = unit != rule.unit || (rule.is_relative() && base.measure &&
                                                dictionary.measures[*base.measure].unit != unit);
  if (rule.metric == Metric::kWeight && lacks_unit && !compares_counts) {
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
  if (verdict.outcome == Outcome::kUndecided && dictionary.measures[*measure].is_sampled)
    verdict.detail += " or sample more often";
  if (verdict.outcome == Outcome::kFailed && rule.measure != "gc") {
    verdict.culprits =
        FindCulprits(rule, dictionary.tree, unit, base.Methods(dictionary.tree, stacks),
                     now.Methods(dictionary.tree, stacks));
  }
  return verdict;
}

Table StartList(const Rule& rule, const char* what) {
  if (!rule.is_relative()) return {{{"value", rule.unit}, {what}}};
  return {{{"base", rule.unit}, {"new", rule.unit}, {"change", rule.unit, true}, {what}}};
}

void AddToList(const Rule& rule, const Reading& reading, const std::string& name, Table& list) {
  Row row{Whole(reading.now), name};
  if (rule.is_relative()) {
    row = {Whole(reading.base), Whole(reading.now), Whole(reading.now - reading.base), name};
  }
  list.rows.push_back(std::move(row));
}

void FinishList(const Rule& rule, Table& list) {
  list.SortBy({rule.is_relative() ? "change" : "value"});
  list.rows.resize(std::min(list.rows.size(), kCulprits));
}

// The traced methods and the event types that a rule names. Types go in any case, as for --events.
class Subjects {
 public:
  explicit Subjects(const Rule& rule)
      : methods_(rule.pattern), types_(wire::Lowercase(rule.pattern)) {}

  bool HasType(std::string_view type) const { return types_.Matches(wire::Lowercase(type)); }
  bool Has(const Durations::Subject& subject) const {
    return subject.method.empty() ? HasType(subject.type)
                                  : methods_.Matches(subject.method, subject.library);
  }

 private:
  NamePattern methods_, types_;
};

Reading ReadDurations(const Rule& rule, const Distribution* base, const Distribution& now) {
  const bool is_mean = rule.metric == Metric::kMean;
  const auto value = [&](const Distribution& times) {
    return is_mean ? times.mean() : static_cast<double>(times.Quantile(rule.quantile));
  };
  if (base == nullptr) return {0, value(now), 0, rule.unit};
  return {value(*base), value(now),
          is_mean ? NoiseOfMean(*base, now) : NoiseOfQuantile(*base, now, rule.quantile),
          rule.unit};
}

// Each method or event is judged alone: in one heap, a frequent fast one would hide a slow one.
Verdict JudgeDurations(const Rule& rule, const Evidence* base, const Evidence& now) {
  const Subjects named(rule);
  const auto has_match = [&](const Evidence& evidence) {
    const auto& subjects = evidence.durations.subjects();
    return std::any_of(subjects.begin(), subjects.end(),
                       [&](const auto& entry) { return named.Has(entry.first); });
  };
  if (!has_match(now) && (base == nullptr || !has_match(*base))) {
    if (rule.pattern == kPauseType) return NoneHappened(rule, kNoCollection);
    return NothingMatches(rule, base != nullptr, "such call or event with a duration",
                          "record with --trace, and see `tailfin view latency FILE`");
  }
  std::map<std::string, const Distribution*> before;
  if (rule.is_relative()) {
    for (const auto& [subject, times] : base->durations.subjects()) before[subject.name()] = &times;
  }

  Verdict worst{rule.text, Outcome::kUndecided,
                "too little data to judge: only one of the recordings has such a call or event"};
  std::optional<std::pair<Outcome, double>> gravest;
  Table culprits = StartList(rule, "name");
  for (const auto& [subject, times] : now.durations.subjects()) {
    if (!named.Has(subject) || (rule.is_relative() && !before.contains(subject.name()))) continue;
    const Reading reading = ReadDurations(rule, before[subject.name()], times);
    Verdict verdict = Conclude(rule, reading);
    if (verdict.outcome == Outcome::kFailed) AddToList(rule, reading, subject.name(), culprits);
    const std::pair gravity(verdict.outcome,
                            (rule.looks_upwards() ? 1 : -1) * (reading.now - reading.base));
    if (gravity <= gravest) continue;
    gravest = gravity;
    verdict.detail = Counted(times.count(), "event") + ": " + verdict.detail;
    worst = std::move(verdict);
  }
  FinishList(rule, culprits);
  worst.culprits = std::move(culprits);
  return worst;
}

// Events by type, and traced calls by method.
std::map<std::string, uint64_t> CountMatches(const Subjects& named, const Evidence& evidence) {
  std::map<std::string, uint64_t> counts;
  for (const auto& [type, count] : evidence.counts.by_type) {
    if (named.HasType(type)) counts[type] = count;
  }
  for (const auto& [subject, times] : evidence.durations.subjects()) {
    if (!subject.method.empty() && !named.HasType(subject.type) && named.Has(subject)) {
      counts[subject.method] += times.count();
    }
  }
  return counts;
}

Verdict JudgeCount(const Rule& rule, const Evidence* base, const Evidence& now) {
  const Subjects named(rule);
  std::map<std::string, Reading> readings;
  Reading sum;
  double sampled = 0;
  const auto add = [&](const Evidence& evidence, double Reading::*side) {
    for (const auto& [name, count] : CountMatches(named, evidence)) {
      readings[name].*side = static_cast<double>(count);
      sum.*side += static_cast<double>(count);
    }
    for (const auto& [id, sums] : evidence.profile.all_sums()) {
      const Measure& measure = evidence.profile.dictionary().measures[id];
      if (measure.is_sampled && named.HasType(measure.type)) {
        sampled += static_cast<double>(sums.total.samples);
      }
    }
  };
  add(now, &Reading::now);
  if (rule.is_relative()) add(*base, &Reading::base);
  // Other events are counted exactly.
  sum.noise = NoiseOfWeight({{0, sampled, sampled}, {}}, {});

  Verdict verdict = Conclude(rule, sum);
  if (readings.empty()) verdict.detail += "; no event or traced call has such a name";
  if (verdict.outcome != Outcome::kFailed) return verdict;
  verdict.culprits = StartList(rule, "name");
  for (const auto& [name, reading] : readings) AddToList(rule, reading, name, verdict.culprits);
  FinishList(rule, verdict.culprits);
  return verdict;
}

Verdict JudgeCounters(const Rule& rule, const Evidence* base, const Evidence& now) {
  const NamePattern pattern(rule.pattern);
  std::map<std::string, Reading> readings;
  Reading sum;
  Count both;
  const auto add = [&](const CodeCounts& code, double Reading::*side) {
    for (const auto& [key, counts] : code.methods) {
      if (!pattern.Matches(code.names[key.first])) continue;
      const Count& count = rule.metric == Metric::kCalls ? counts.invocations : counts.loops;
      readings[code.names[key.first]].*side += count.value;
      sum.*side += count.value;
      both += count;
    }
  };
  add(now.code, &Reading::now);
  const bool is_counted_now = !readings.empty();
  if (rule.is_relative()) add(base->code, &Reading::base);
  if (readings.empty()) {
    return NothingMatches(rule, rule.is_relative(), "count of such a method",
                          "record with --profile, name a whole class as Parser.*, and see "
                          "`tailfin view invocations FILE`");
  }
  if (rule.is_relative() && (now.code.methods.empty() || base->code.methods.empty())) {
    return {rule.text, Outcome::kError,
            "only one recording has counts; record both with --profile"};
  }
  if (!is_counted_now) {
    return {rule.text, Outcome::kError,
            "only the base has counts of such a method; check its name and --profile"};
  }
  if (both.basis == Basis::kPartial) {
    return {rule.text, Outcome::kError,
            "--profile hot counts only for a while; record with --profile PATTERN"};
  }
  sum.noise = NoiseOfVariance(both.variance);

  Verdict verdict = Conclude(rule, sum);
  if (both.basis == Basis::kEstimated) verdict.detail += " (estimated)";
  if (verdict.outcome != Outcome::kFailed) return verdict;
  verdict.culprits = StartList(rule, "method");
  for (const auto& [name, reading] : readings) AddToList(rule, reading, name, verdict.culprits);
  FinishList(rule, verdict.culprits);
  return verdict;
}

Verdict JudgeDropped(const Rule& rule, const Evidence* base, const Evidence& now) {
  std::map<std::string, Reading> causes;
  Reading sum;
  const auto add = [&](const Evidence& evidence, double Reading::*side) {
    for (const Loss& loss : evidence.losses.all()) {
      // A gap of unknown size must not pass for no loss.
      const auto events = static_cast<double>(std::max<uint64_t>(loss.events, 1));
      causes[loss.cause].*side += events;
      sum.*side += events;
    }
  };
  add(now, &Reading::now);
  if (rule.is_relative()) add(*base, &Reading::base);

  Verdict verdict = Conclude(rule, sum);
  if (now.losses.gaps() > 0) verdict.detail += "; each gap of unknown size counts as one";
  if (verdict.outcome != Outcome::kFailed) return verdict;
  verdict.culprits = StartList(rule, "cause");
  for (const auto& [cause, reading] : causes) AddToList(rule, reading, cause, verdict.culprits);
  FinishList(rule, verdict.culprits);
  return verdict;
}

Verdict JudgeHeap(const Rule& rule, const Evidence* base, const Evidence& now) {
  const auto after = now.collections.HeapAfterLast();
  const auto before = rule.is_relative() ? base->collections.HeapAfterLast() : 0;
  if (!before || !after) return NoneHappened(rule, kNoCollection);
  return Conclude(rule, {static_cast<double>(*before), static_cast<double>(*after), 0, rule.unit});
}

}  // namespace

Verdict Judge(const Rule& rule, const Evidence* base, const Evidence& now) {
  switch (rule.metric) {
    case Metric::kWeight:
    case Metric::kShare:
      return JudgeSamples(rule, base, now);
    case Metric::kQuantile:
    case Metric::kMean:
      return JudgeDurations(rule, base, now);
    case Metric::kCount:
      return JudgeCount(rule, base, now);
    case Metric::kCalls:
    case Metric::kLoops:
      return JudgeCounters(rule, base, now);
    case Metric::kHeap:
      return JudgeHeap(rule, base, now);
    default:
      return JudgeDropped(rule, base, now);
  }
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
