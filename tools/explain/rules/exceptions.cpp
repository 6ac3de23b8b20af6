// Exceptions that come so often that making them takes much of the CPU time.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindExceptions(const Program& program, std::vector<Finding>& findings) {
  const Stacks& stacks = program.stacks;
  const Rows making =
      Select(program.cpu, [&](const Row& row) { return stacks.MakesException(row.stack); });
  const model::TimeRange when = making.empty() ? program.range : program.Busiest(making);
  double count = 0, own_time = 0;
  for (const Process& process : program.processes) {
    const Points& made = process.vitals.throwables;
    for (size_t at = 1; at < made.size(); ++at) {
      if (when.Overlaps({made[at - 1].time, made[at].time}))
        count += std::max(made[at].value - made[at - 1].value, 0.0);
    }
  }
  for (const Row* row : program.cpu)
    own_time += stacks.IsOfRuntime(row->stack) ? 0 : row->WeightIn(when);
  const double time = Sum(making, when), share = time / std::max(own_time, 1.0);
  const bool is_costly = time >= kSecond / 2 && share >= 0.25;
  if (!is_costly && count < 1000 * std::max(LengthOf(when) / kSecond, 1.0)) return;

  Finding finding{.kind = "exceptions", .is_problem = is_costly, .when = when, .cost = time};
  finding.summary =
      count > 0 ? fmt::format("{:.0f} exceptions were made within {}.", count, Time(LengthOf(when)))
                : "Many exceptions were thrown.";
  if (time > 0) {
    finding.summary +=
        fmt::format(" That took {}, or {} of the program's CPU time.", Time(time), Percent(share));
  }
  const auto [stack, weight] =
      stacks.Heaviest(SumByStack(making.empty() ? program.exceptions : making, when));
  if (weight > 0) {
    finding.summary += " Most came from " + stacks.Describe(stack) + '.';
    finding.methods = stacks.ListMethods(stack);
  }
  finding.evidence = {{"count", Whole(count)}, {"time", Whole(time)}, {"share", share}};
  finding.proof = !program.exceptions.empty() ? Proof{"view exceptions", "exceptions"}
                  : weight > 0                ? Proof{"view callers", "cpu", finding.methods.at(0)}
                                              : Proof{"summary"};
  finding.causes = {"hot-method", "gc"};
  findings.push_back(std::move(finding));
}

const RuleRegistration kExceptionsRule(FindExceptions);

}  // namespace
}  // namespace tailfin::explain
