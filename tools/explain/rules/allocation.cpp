// The method that allocates most, if the program allocates much.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindAllocation(const Program& program, std::vector<Finding>& findings) {
  constexpr double kMuchInASecond = 50 << 20;
  if (program.allocations.empty()) return;
  const model::TimeRange when = program.Busiest(program.allocations);
  const double all = Sum(program.allocations, when);
  const double rate = all / std::max(LengthOf(when) / kSecond, 1.0);
  const auto [stack, bytes] = program.stacks.Heaviest(SumByStack(program.allocations, when));
  if (rate < kMuchInASecond || stack == analysis::kRoot) return;
  const std::vector<std::string> methods = program.stacks.ListMethods(stack);
  findings.push_back(
      {.kind = "allocation",
       .summary = fmt::format("The program allocated {} a second, {} of it in {}.", Size(rate),
                              Percent(bytes / all), program.stacks.Describe(stack)),
       .methods = methods,
       .when = when,
       .cost =
           bytes / 10,  // Allocating a byte and collecting it takes about a tenth of a nanosecond.
       .evidence = {{"bytes", Whole(bytes)}, {"share", bytes / all}},
       .proof = {"view allocations", "alloc", methods.empty() ? "" : methods[0]}});
}

const RuleRegistration kAllocationRule(FindAllocation);

}  // namespace
}  // namespace tailfin::explain
