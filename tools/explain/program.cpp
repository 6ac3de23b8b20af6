#include "tools/explain/program.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>

namespace tailfin::explain {
namespace {

// The time that lies `offset` after `from`, without overflow.
model::Nanos After(model::Nanos from, double offset) {
  return static_cast<model::Nanos>(static_cast<uint64_t>(from) +
                                   static_cast<uint64_t>(std::min(offset, 1.8e19)));
}

}  // namespace

std::vector<RuleRegistration::Rule>& RuleRegistration::All() {
  static std::vector<Rule> rules;
  return rules;
}

double Sum(const Rows& rows, model::TimeRange window) {
  double sum = 0;
  for (const Row* row : rows) sum += row->WeightIn(window);
  return sum;
}

StackWeights SumByStack(const Rows& rows, model::TimeRange window) {
  boost::unordered_flat_map<NodeId, double> sums;
  for (const Row* row : rows) {
    if (const double weight = row->WeightIn(window); weight > 0) sums[row->stack] += weight;
  }
  StackWeights weights(sums.begin(), sums.end());
  std::ranges::sort(weights);
  return weights;
}

StackWeights Program::OwnCpu(model::TimeRange window) const {
  StackWeights weights = SumByStack(cpu, window);
  std::erase_if(weights, [&](const auto& entry) { return stacks.IsOfRuntime(entry.first); });
  return weights;
}

uint32_t Program::pid() const {
  const uint32_t first = processes.at(0).vitals.process.pid;
  const auto has_it = [&](const Process& process) { return process.vitals.process.pid == first; };
  return std::ranges::all_of(processes, has_it) ? first : 0;
}

model::TimeRange Program::Lately() const {
  const model::TimeRange before{range.from, alarm ? alarm->time : range.to};
  const double length = LengthOf(before);
  return {After(before.from, length - std::min(5 * kSecond, length / 3)), before.to};
}

// It is the run of steps whose weights exceed a third of the peak by the most.
model::TimeRange Program::Busiest(const Rows& rows) const {
  constexpr double kMostSteps = 2000;
  const double length = LengthOf(range);
  const auto count = static_cast<size_t>(std::clamp(length / kSecond, 1.0, kMostSteps));
  if (count == 1) return range;
  const double step = length / static_cast<double>(count);
  const auto start_of = [&](size_t at) {
    return After(range.from, step * static_cast<double>(at));
  };
  const auto step_at = [&](model::Nanos time) {
    return std::min(static_cast<size_t>(LengthOf({range.from, time}) / step), count - 1);
  };
  std::vector<double> sums(count);
  for (const Row* row : rows) {
    const size_t first = step_at(row->time), last = step_at(row->end);
    for (size_t at = first; at <= last; ++at) {
      sums[at] += first == last ? static_cast<double>(row->weight)
                                : row->WeightIn({start_of(at), start_of(at + 1)});
    }
  }
  const double bar = std::ranges::max(sums) / 3;
  model::TimeRange best = range;
  double most = 0, excess = 0;
  for (size_t at = 0, first = 0; at < count; ++at) {
    if (excess <= 0) std::tie(excess, first) = std::pair(0.0, at);
    excess += sums[at] - bar;
    if (excess <= most) continue;
    most = excess;
    best = {start_of(first), at + 1 == count ? range.to : start_of(at + 1)};
  }
  return best;
}

void Program::CompareWithEarlier(const Rows& rows, Finding& finding) const {
  if (!alarm) return;
  const model::TimeRange lately = Lately(), earlier{range.from, lately.from};
  if (LengthOf(lately) < kSecond / 2) return;
  const double now = Sum(rows, lately) / LengthOf(lately);
  const double before = Sum(rows, earlier) / LengthOf(earlier);
  finding.evidence.emplace_back("threadsLately", now);
  finding.evidence.emplace_back("threadsEarlier", before);
  if (now < 0.2 || now < 2 * before) return;
  finding.summary += fmt::format(
      " In the last {} before {}, it held {:.1f} threads on average, against {:.1f} earlier.",
      Time(LengthOf(lately)), alarm->text, now, before);
  // As if it had gone on like that all along.
  finding.cost = std::max(finding.cost, now * LengthOf(range));
}

}  // namespace tailfin::explain
