// A thread that kept all others waiting, because it did not stop when the JVM asked.
#include <fmt/format.h>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindSlowSafepoint(const Program& program, std::vector<Finding>& findings) {
  using Held = analysis::Collections::Held;
  constexpr model::Nanos kSlow = 100 * model::kMillisecond;
  for (const Process& process : program.processes) {
    Finding finding{.kind = "safepoint"};
    const Held* slowest = nullptr;
    size_t count = 0;
    for (const Held& held : process.holds) {
      if (held.to_safepoint < kSlow) continue;
      if (slowest == nullptr || held.to_safepoint > slowest->to_safepoint) slowest = &held;
      finding.when.Extend(held.range);
      finding.cost += static_cast<double>(held.to_safepoint);
      ++count;
    }
    if (slowest == nullptr) continue;
    const auto longest = static_cast<double>(slowest->to_safepoint);
    finding.is_problem = longest >= kSecond / 2 || finding.cost > LengthOf(program.range) / 5;
    finding.summary = fmt::format(
        "All threads stood still for {} while the JVM waited for one to reach a safepoint{}.",
        Time(finding.cost),
        count == 1 ? "" : fmt::format(": {} times, and at most for {}", count, Time(longest)));
    const auto [stack, time] = program.stacks.Heaviest(
        program.OwnCpu({slowest->range.from, slowest->range.from + slowest->to_safepoint}));
    if (time > longest / 5) {
      finding.summary += " That one was running in " + program.stacks.Describe(stack) + '.';
      finding.methods = program.stacks.ListMethods(stack);
    }
    finding.evidence = {
        {"time", Whole(finding.cost)}, {"longest", Whole(longest)}, {"count", Whole(count)}};
    finding.proof = {"view gc", "cpu", finding.methods.empty() ? "" : finding.methods[0]};
    finding.causes = {"gc", "hot-method", "lock"};
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kSlowSafepointRule(FindSlowSafepoint);

}  // namespace
}  // namespace tailfin::explain
