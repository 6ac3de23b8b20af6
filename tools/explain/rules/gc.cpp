// The time for which the collector held the threads, and who gave it the work.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

using Held = analysis::Collections::Held;

double PauseOf(const Held& held) {
  return LengthOf(held.range) - static_cast<double>(held.to_safepoint);
}

void NameWhoIsBehind(const Program& program, bool is_explicit, Finding& finding) {
  const Stacks& stacks = program.stacks;
  const auto asks = [&](const Row& row) { return stacks.AsksForCollection(row.stack); };
  Rows askers = Select(program.waits, asks);
  std::ranges::copy(Select(program.idle, asks), std::back_inserter(askers));
  const auto tell = [&](const StackWeights& weights, const char* lead) {
    const auto [stack, weight] = stacks.Heaviest(weights);
    if (weight == 0) return false;
    finding.summary += lead + stacks.Describe(stack) + '.';
    finding.methods = stacks.ListMethods(stack);
    return true;
  };
  if (is_explicit && tell(SumByStack(askers), " They were asked for in ")) return;
  if (tell(SumByStack(program.allocations, finding.when), " Most was allocated in ")) return;
  tell(program.OwnCpu(finding.when), " The busiest method meanwhile was ");
}

void FindCollector(const Program& program, std::vector<Finding>& findings) {
  for (const Process& process : program.processes) {
    if (process.holds.empty()) continue;
    // As rows, so that the helpers for samples apply. Stalls overlap, and each moment counts once.
    std::vector<Row> pauses;
    pauses.reserve(process.holds.size());
    model::Nanos until = INT64_MIN;
    for (const Held& held : process.holds) {
      const model::Nanos from = std::max(held.range.from + held.to_safepoint, until);
      if (from >= held.range.to) continue;
      until = held.range.to;
      pauses.push_back(
          {0, 0, 0, 0, from, until, std::get<int64_t>(Whole(LengthOf({from, until})))});
    }
    Rows rows;
    for (const Row& pause : pauses) rows.push_back(&pause);
    const model::TimeRange when = program.Busiest(rows);
    const double held = Sum(rows, when), share = held / std::max(LengthOf(when), 1.0);
    const Held& longest = *std::ranges::max_element(process.holds, {}, PauseOf);
    double explicit_time = 0;
    for (const Held& one : process.holds)
      explicit_time += one.cause == "System.gc()" && one.range.Overlaps(when) ? PauseOf(one) : 0;
    const bool is_explicit = explicit_time > held / 2;
    const bool is_much = held >= kSecond && share >= (is_explicit ? 0.1 : 0.4);
    if (!is_much && (share < 0.1 || held < kSecond / 5) && PauseOf(longest) < kSecond / 5) continue;

    Finding finding{.kind = "gc", .is_problem = is_much || PauseOf(longest) >= kSecond};
    finding.when = when;
    finding.when.Extend(is_much ? when : longest.range);
    finding.cost = std::max(held, PauseOf(longest));
    finding.summary = fmt::format(
        "{} held the threads for {} within {}, or {} of that time. The longest stop took {}{}.",
        is_explicit ? "Calls of System.gc()" : "The garbage collector", Time(held),
        Time(LengthOf(when)), Percent(share), Time(PauseOf(longest)),
        longest.collector.empty() ? "" : " (" + Name(longest.collector) + ')');
    NameWhoIsBehind(program, is_explicit, finding);
    finding.evidence = {
        {"time", Whole(held)}, {"share", share}, {"longest", Whole(PauseOf(longest))}};
    finding.proof = {"view gc", "gc"};
    finding.causes = {"hot-method", "lock", "starved", "allocation"};
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kCollectorRule(FindCollector);

}  // namespace
}  // namespace tailfin::explain
