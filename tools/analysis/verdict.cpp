#include "tools/analysis/verdict.hpp"

#include "common/base/text.hpp"
#include "common/settings/units.hpp"
#include "tools/analysis/conclusion.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/noise.hpp"
#include "tools/analysis/sample_verdict.hpp"

namespace tailfin::analysis {
namespace {

using Metric = Rule::Metric;

using Side = double Reading::*;

// The largest of some pairs of a name and a Reading. `what` heads the names.
template <class Readings>
Table ListCulprits(const Rule& rule, const char* what, const Readings& readings) {
  Table list{{{"value", rule.unit}, {what}}};
  if (rule.is_relative()) {
    list.columns = {{"base", rule.unit}, {"new", rule.unit}, {"change", rule.unit, true}, {what}};
  }
  for (const auto& [name, reading] : readings) {
    list.rows.push_back(rule.is_relative() ? Row{Whole(reading.base), Whole(reading.now),
                                                 Whole(reading.now - reading.base), name}
                                           : Row{Whole(reading.now), name});
  }
  list.SortBy({rule.is_relative() ? "change" : "value"});
  list.rows.resize(std::min(list.rows.size(), kMaxCulprits));
  return list;
}

// A total, and the named parts that it is made of.
struct Breakdown {
  void Add(const std::string& name, Side side, double amount) {
    parts[name].*side += amount;
    total.*side += amount;
  }

  std::map<std::string, Reading> parts;
  Reading total;
};

// The rule judges the total, and a failure lists the parts.
Verdict ConcludeTotal(const Rule& rule, const char* what, const Breakdown& breakdown) {
  Verdict verdict = Conclude(rule, breakdown.total);
  if (verdict.outcome == Outcome::kFailed) {
    verdict.culprits = ListCulprits(rule, what, breakdown.parts);
  }
  return verdict;
}

// The traced methods and the event types that a rule names. Types go in any case, as for --events.
class Subjects {
 public:
  explicit Subjects(const Rule& rule) : methods_(rule.pattern), types_(Lowercase(rule.pattern)) {}

  bool HasType(std::string_view type) const { return types_.Matches(Lowercase(type)); }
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
  std::vector<std::pair<std::string, Reading>> failures;
  for (const auto& [subject, times] : now.durations.subjects()) {
    if (!named.Has(subject) || (rule.is_relative() && !before.contains(subject.name()))) continue;
    const Reading reading = ReadDurations(rule, before[subject.name()], times);
    Verdict verdict = Conclude(rule, reading);
    if (verdict.outcome == Outcome::kFailed) failures.emplace_back(subject.name(), reading);
    const std::pair gravity(verdict.outcome,
                            (rule.looks_upwards() ? 1 : -1) * (reading.now - reading.base));
    if (gravity <= gravest) continue;
    gravest = gravity;
    verdict.detail = Counted(times.count(), "event") + ": " + verdict.detail;
    worst = std::move(verdict);
  }
  worst.culprits = ListCulprits(rule, "name", failures);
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
  Breakdown events;
  double sampled = 0;
  const auto add = [&](const Evidence& evidence, Side side) {
    for (const auto& [name, count] : CountMatches(named, evidence)) {
      events.Add(name, side, static_cast<double>(count));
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
  events.total.noise = NoiseOfWeight({{0, sampled, sampled}, {}}, {});

  Verdict verdict = ConcludeTotal(rule, "name", events);
  if (events.parts.empty()) verdict.detail += "; no event or traced call has such a name";
  return verdict;
}

Verdict JudgeCounters(const Rule& rule, const Evidence* base, const Evidence& now) {
  const NamePattern pattern(rule.pattern);
  Breakdown methods;
  Count both;
  const auto add = [&](const CodeCounts& code, Side side) {
    for (const auto& [key, counts] : code.methods) {
      if (!pattern.Matches(code.names[key.first])) continue;
      const Count& count = rule.metric == Metric::kCalls ? counts.invocations : counts.loops;
      methods.Add(code.names[key.first], side, count.value);
      both += count;
    }
  };
  add(now.code, &Reading::now);
  const bool is_counted_now = !methods.parts.empty();
  if (rule.is_relative()) add(base->code, &Reading::base);
  if (methods.parts.empty()) {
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
  methods.total.noise = NoiseOfVariance(both.variance);

  Verdict verdict = ConcludeTotal(rule, "method", methods);
  if (both.basis == Basis::kEstimated) verdict.detail += " (estimated)";
  return verdict;
}

Verdict JudgeDropped(const Rule& rule, const Evidence* base, const Evidence& now) {
  Breakdown causes;
  const auto add = [&](const Evidence& evidence, Side side) {
    for (const Loss& loss : evidence.losses.all()) {
      // A gap of unknown size must not pass for no loss.
      causes.Add(loss.cause, side, static_cast<double>(std::max<uint64_t>(loss.events, 1)));
    }
  };
  add(now, &Reading::now);
  if (rule.is_relative()) add(*base, &Reading::base);

  Verdict verdict = ConcludeTotal(rule, "cause", causes);
  if (now.losses.gaps() > 0) verdict.detail += "; each gap of unknown size counts as one";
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

}  // namespace tailfin::analysis
