// Where the CPU time goes. Computing is what programs are for, so it is a problem only if one
// method takes over: in a server's requests, or just before a trigger or a death.
#include <fmt/format.h>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

double TotalOf(const StackWeights& weights) {
  double total = 0;
  for (const auto& [stack, weight] : weights) total += weight;
  return total;
}

Finding DescribeHot(const Program& program, MethodId method, const StackWeights& weights,
                    model::TimeRange when) {
  const Stacks& stacks = program.stacks;
  StackWeights holding = weights;
  std::erase_if(holding, [&](const auto& entry) { return !stacks.Holds(entry.first, method); });
  const NodeId heaviest = stacks.Heaviest(holding).first;
  NodeId stack = heaviest;
  while (stacks.tree().method_of(stack) != method && stack != analysis::kRoot)
    stack = stacks.tree().parent(stack);
  if (stacks.OwnMethodOf(heaviest) == method) stack = heaviest;
  double all = 0;
  for (const Row* row : program.cpu)
    all += stacks.IsOfRuntime(row->stack) ? 0 : row->WeightIn(when);
  const double time = TotalOf(holding), share = time / std::max(all, 1.0);
  return {.kind = "hot-method",
          .summary =
              fmt::format("{} of CPU time within {} went to {}. That is {} of the program's.",
                          Time(time), Time(LengthOf(when)), stacks.Describe(stack), Percent(share)),
          .methods = stacks.ListMethods(stack),
          .when = when,
          .cost = time,
          .evidence = {{"time", Whole(time)}, {"share", share}},
          .proof = {"view callers", "cpu", stacks.NameOf(method)}};
}

// The method that has most of the rows' time in the window, and had little of it before.
std::optional<Finding> FindTakeOver(const Program& program, const Rows& rows, model::TimeRange when,
                                    bool needs_earlier_work) {
  const Stacks& stacks = program.stacks;
  const model::TimeRange earlier{program.range.from, when.from};
  const StackWeights now = SumByStack(rows, when), before = SumByStack(rows, earlier);
  const double length = LengthOf(when), all_now = TotalOf(now), all_before = TotalOf(before);
  if (all_now < kSecond || LengthOf(earlier) < kSecond ||
      (needs_earlier_work && all_before < kSecond / 20)) {
    return std::nullopt;
  }
  std::map<MethodId, double> totals_before = stacks.Totals(before);
  std::map<MethodId, double> risen;
  for (const auto& [method, time] : stacks.Totals(now)) {
    const double was = totals_before[method];
    const bool is_new = needs_earlier_work ? was / all_before < time / all_now / 4
                                           : was / LengthOf(earlier) < time / length / 4;
    if (is_new && time > 0.6 * all_now && time > 0.4 * length) risen[method] = time;
  }
  if (risen.empty()) return std::nullopt;
  // All that has risen lies on one path, and its innermost own method says most.
  StackWeights on_path;
  for (const auto& [leaf, time] : now) {
    NodeId found = analysis::kRoot;
    for (NodeId node = leaf; node != analysis::kRoot; node = stacks.tree().parent(node)) {
      const MethodId method = stacks.tree().method_of(node);
      if (!risen.contains(method)) continue;
      if (found == analysis::kRoot || stacks.IsOwn(method)) found = node;
      if (stacks.IsOwn(method)) break;
    }
    if (found != analysis::kRoot) on_path.emplace_back(found, time);
  }
  const MethodId method = stacks.tree().method_of(stacks.Heaviest(on_path).first);
  Finding finding = DescribeHot(program, method, now, when);
  finding.is_problem = true;
  finding.summary += fmt::format(" Before that it used {:.2f} cores, and then {:.2f}.",
                                 totals_before[method] / LengthOf(earlier), risen[method] / length);
  return finding;
}

void FindHotMethod(const Program& program, std::vector<Finding>& findings) {
  const Stacks& stacks = program.stacks;
  const Rows own =
      Select(program.cpu, [&](const Row& row) { return !stacks.IsOfRuntime(row.stack); });
  const Rows of_requests =
      Select(own, [&](const Row& row) { return stacks.IsInRequest(row.stack); });
  std::optional<Finding> finding =
      FindTakeOver(program, of_requests, program.Busiest(of_requests), true);
  if (!finding) finding = FindTakeOver(program, of_requests, program.Lately(), true);
  if (!finding && program.alarm) finding = FindTakeOver(program, own, program.Lately(), false);
  if (finding) return findings.push_back(*finding);

  const auto [stack, time] = stacks.Heaviest(SumByStack(own));
  if (time < std::max(kSecond / 10, Sum(own) / 50)) return;
  const MethodId method = stacks.OwnMethodOf(stack), site = stacks.SiteOf(stack);
  const Rows rows =
      Select(own, [&](const Row& row) { return stacks.OwnMethodOf(row.stack) == method; });
  // A few samples have no busiest stretch worth telling.
  const model::TimeRange when = time >= 2 * kSecond ? program.Busiest(rows) : program.range;
  finding = DescribeHot(program, method, SumByStack(rows, when), when);
  // One place that keeps a core busy is rare in a sound server, whose work is spread over many.
  const double at_site = Sum(
      Select(of_requests, [&](const Row& row) { return stacks.SiteOf(row.stack) == site; }), when);
  finding->is_problem =
      at_site >= 2 * kSecond && at_site > 0.6 * LengthOf(when) && at_site > 0.7 * Sum(own, when);
  findings.push_back(*finding);
}

const RuleRegistration kHotMethodRule(FindHotMethod);

}  // namespace
}  // namespace tailfin::explain
