#include "tools/analysis/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "common/base/text.hpp"
#include "common/settings/units.hpp"
#include "tools/analysis/conclusion.hpp"
#include "tools/analysis/name_pattern.hpp"
#include "tools/analysis/noise.hpp"
#include "tools/analysis/sample_verdict.hpp"

namespace tailfin::analysis {
namespace {

using Metric = Rule::Metric;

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

// A total for each run, and the mean of each named part that the totals are made of.
struct Breakdown {
  using Parts = std::map<std::string, double>;

  // `split` gives the Parts of a run. The base counts only for a rule on a change.
  Breakdown(const Rule& rule, const Runs& base, const Runs& now, const auto& split) {
    const auto add = [&](const Runs& runs, std::vector<double>& sums, double Reading::*side) {
      for (const Evidence* run : runs) {
        sums.push_back(0);
        for (const auto& [name, amount] : split(*run)) {
          parts[name].*side += amount / static_cast<double>(runs.size());
          sums.back() += amount;
        }
      }
    };
    add(now, totals.now, &Reading::now);
    if (rule.is_relative()) add(base, totals.base, &Reading::base);
  }

  // The rule judges the total, and a failure lists the parts.
  Verdict Judge(const Rule& rule, const char* what, double noise_of_pair) const {
    Verdict verdict = Conclude(rule, totals.Read(model::Unit::kNone, noise_of_pair));
    if (verdict.outcome == Outcome::kFailed) verdict.culprits = ListCulprits(rule, what, parts);
    return verdict;
  }

  std::map<std::string, Reading> parts;
  Figures totals;
};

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

// By name: a Distribution for each run that has such calls or events.
using Timings = std::map<std::string, std::vector<const Distribution*>>;

Timings FindTimings(const Subjects& named, const Runs& runs) {
  Timings timings;
  for (const Evidence* run : runs) {
    std::map<std::string, int> namesakes;
    for (const auto& [subject, times] : run->durations.subjects()) ++namesakes[subject.name()];
    for (const auto& [subject, times] : run->durations.subjects()) {
      if (!named.Has(subject)) continue;
      // A library's name may have a version in it, so it is used only where it is needed.
      const bool needs_library = namesakes[subject.name()] > 1 && !subject.library.empty();
      timings[(needs_library ? subject.library + ':' : "") + subject.name()].push_back(&times);
    }
  }
  return timings;
}

// No single event has these times, so `kept` holds them.
Timings FindHolds(const Runs& runs, std::deque<Distribution>& kept) {
  Timings timings;
  for (const Evidence* run : runs) {
    const Distribution& holds = kept.emplace_back(run->collections.Holds());
    if (holds.count() != 0) timings[kHoldsPattern].push_back(&holds);
  }
  return timings;
}

Reading ReadDurations(const Rule& rule, const Timings::mapped_type& base,
                      const Timings::mapped_type& now) {
  const bool is_mean = rule.metric == Metric::kMean;
  const auto value = [&](const Distribution* times) {
    return is_mean ? times->mean() : static_cast<double>(times->Quantile(rule.quantile));
  };
  Figures figures;
  std::ranges::transform(now, std::back_inserter(figures.now), value);
  if (!rule.is_relative()) {
    const auto [least, most] = std::ranges::minmax(figures.now);
    return {0, rule.looks_upwards() ? most : least, 0, rule.unit};
  }
  std::ranges::transform(base, std::back_inserter(figures.base), value);
  return figures.Read(rule.unit, is_mean ? NoiseOfMean(*base[0], *now[0])
                                         : NoiseOfQuantile(*base[0], *now[0], rule.quantile));
}

// Each method or event is judged alone: in one heap, a frequent fast one would hide a slow one.
Verdict JudgeDurations(const Rule& rule, const Runs& base, const Runs& now) {
  const Subjects named(rule);
  const bool is_of_holds = rule.pattern == kHoldsPattern;
  std::deque<Distribution> holds;
  Timings before = is_of_holds ? FindHolds(base, holds) : FindTimings(named, base);
  const Timings after = is_of_holds ? FindHolds(now, holds) : FindTimings(named, now);
  if (before.empty() && after.empty()) {
    if (is_of_holds) return NoCollection(rule, now);
    return NothingMatches(rule, !base.empty(), "such call or event with a duration",
                          now[0]->advice.For("trace"));
  }

  Verdict worst{rule.text, Outcome::kUndecided,
                "too little data to judge: only one side has such a call or event"};
  std::optional<std::pair<Outcome, double>> gravest;
  std::vector<std::pair<std::string, Reading>> failures;
  for (const auto& [name, runs] : after) {
    if (rule.is_relative() && !before.contains(name)) continue;
    const Reading reading = ReadDurations(rule, before[name], runs);
    Verdict verdict = Conclude(rule, reading);
    if (verdict.outcome == Outcome::kFailed) failures.emplace_back(name, reading);
    const std::pair gravity(verdict.outcome,
                            (rule.looks_upwards() ? 1 : -1) * (reading.now - reading.base));
    if (gravity <= gravest) continue;
    gravest = gravity;
    uint64_t events = 0;
    for (const Distribution* times : runs) events += times->count();
    verdict.detail = Counted(events, "event") + ": " + verdict.detail;
    worst = std::move(verdict);
  }
  worst.culprits = ListCulprits(rule, "name", failures);
  return worst;
}

// Events by type, and traced calls by method.
Breakdown::Parts CountMatches(const Subjects& named, const Evidence& evidence) {
  Breakdown::Parts counts;
  for (const auto& [type, count] : evidence.counts.by_type) {
    if (named.HasType(type)) counts[type] = static_cast<double>(count);
  }
  for (const auto& [subject, times] : evidence.durations.subjects()) {
    if (!subject.method.empty() && !named.HasType(subject.type) && named.Has(subject)) {
      counts[subject.method] += static_cast<double>(times.count());
    }
  }
  return counts;
}

Verdict JudgeCount(const Rule& rule, const Runs& base, const Runs& now) {
  const Subjects named(rule);
  double sampled = 0;  // Other events are counted exactly.
  const Breakdown events(rule, base, now, [&](const Evidence& run) {
    for (const auto& [id, sums] : run.profile.all_sums()) {
      const Measure& measure = run.profile.dictionary().measures[id];
      if (measure.is_sampled && named.HasType(measure.type)) {
        sampled += static_cast<double>(sums.total.samples);
      }
    }
    return CountMatches(named, run);
  });
  Verdict verdict = events.Judge(rule, "name", NoiseOfWeight({{0, sampled, sampled}, {}}, {}));
  if (events.parts.empty()) verdict.detail += "; no event or traced call has such a name";
  return verdict;
}

Verdict JudgeCounters(const Rule& rule, const Runs& base, const Runs& now) {
  const NamePattern pattern(rule.pattern);
  Count all;
  bool has_run_without_counts = false;
  bool is_counted_now = false;
  const Breakdown methods(rule, base, now, [&](const Evidence& run) {
    Breakdown::Parts parts;
    for (const auto& [key, counts] : run.code.methods) {
      if (!pattern.Matches(run.code.names[key.first])) continue;
      const Count& count = rule.metric == Metric::kCalls ? counts.invocations : counts.loops;
      parts[run.code.names[key.first]] += count.value;
      all += count;
    }
    has_run_without_counts |= run.code.methods.empty();
    is_counted_now |= !parts.empty() && std::ranges::count(now, &run) != 0;
    return parts;
  });
  if (methods.parts.empty()) {
    return NothingMatches(rule, rule.is_relative(), "count of such a method",
                          now[0]->advice.For("profile"));
  }
  if (has_run_without_counts) {
    return {rule.text, Outcome::kError,
            "not every recording has counts; record all with the same --profile"};
  }
  if (!is_counted_now) {
    return {rule.text, Outcome::kError,
            "only the base has counts of such a method; check its name and --profile"};
  }
  if (all.basis == Basis::kPartial) {
    return {rule.text, Outcome::kError,
            "--profile hot counts only for a while; record with --profile PATTERN"};
  }
  Verdict verdict = methods.Judge(rule, "method", NoiseOfVariance(all.variance));
  if (all.basis == Basis::kEstimated) verdict.detail += " (estimated)";
  return verdict;
}

Verdict JudgeDropped(const Rule& rule, const Runs& base, const Runs& now) {
  bool has_gaps = false;
  const Breakdown causes(rule, base, now, [&](const Evidence& run) {
    Breakdown::Parts parts;
    for (const Loss& loss : run.losses.all()) {
      // A gap of unknown size must not pass for no loss.
      parts[loss.cause] += static_cast<double>(std::max<uint64_t>(loss.events, 1));
    }
    has_gaps |= run.losses.gaps() > 0;
    return parts;
  });
  Verdict verdict = causes.Judge(rule, "cause", 0);
  if (has_gaps) verdict.detail += "; each gap of unknown size counts as one";
  return verdict;
}

Verdict JudgeProblems(const Rule& rule, const Runs& base, const Runs& now) {
  const Breakdown problems(rule, base, now, [](const Evidence& run) {
    Breakdown::Parts parts;
    for (const std::string& problem : run.problems) ++parts[problem];
    return parts;
  });
  return problems.Judge(rule, "problem", 0);
}

Verdict JudgeHeap(const Rule& rule, const Runs& base, const Runs& now) {
  const auto heaps_of = [](const Runs& runs) {
    std::vector<double> heaps;
    for (const Evidence* run : runs) {
      if (const auto heap = run->collections.HeapAfterLast())
        heaps.push_back(static_cast<double>(*heap));
    }
    return heaps;
  };
  const Figures heaps{heaps_of(rule.is_relative() ? base : Runs()), heaps_of(now)};
  if (heaps.base.empty() && heaps.now.empty()) return NoCollection(rule, now);
  if (rule.is_relative() && (heaps.base.empty() || heaps.now.empty())) {
    return {rule.text, Outcome::kUndecided,
            "too little data to judge: only one side has a garbage collection"};
  }
  return Conclude(rule, heaps.Read(rule.unit, 0));
}

Verdict JudgeMetric(const Rule& rule, const Runs& base, const Runs& now) {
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
    case Metric::kProblems:
      return JudgeProblems(rule, base, now);
    case Metric::kHeap:
      return JudgeHeap(rule, base, now);
    default:
      return JudgeDropped(rule, base, now);
  }
}

}  // namespace

// A mean would hide the one run that stalls or loses events.
Verdict Judge(const Rule& rule, const Runs& base, const Runs& now) {
  if (rule.is_relative() || now.size() == 1) return JudgeMetric(rule, base, now);
  // One run that has the method or a collection shows that the rule is not misspelt or idle.
  const auto gravity = [](const Verdict& verdict) {
    if (verdict.lacks_subject) return verdict.outcome == Outcome::kError ? -2 : -1;
    return static_cast<int>(verdict.outcome);
  };
  Verdict gravest{rule.text, Outcome::kError};
  for (size_t run = 0; run < now.size(); ++run) {
    Verdict verdict = JudgeMetric(rule, base, {now[run]});
    if (run > 0 && gravity(verdict) <= gravity(gravest)) continue;
    gravest = std::move(verdict);
    gravest.detail.insert(0, fmt::format("run {} of {}: ", run + 1, now.size()));
  }
  return gravest;
}

}  // namespace tailfin::analysis
