// A Java heap that ran out, or a process that the kernel ended for want of memory.
#include <fmt/format.h>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindExhaustion(const Program& program, std::vector<Finding>& findings) {
  for (const Process& process : program.processes) {
    const Vitals& vitals = process.vitals;
    const analysis::Ending& ending = process.ending;
    if (!ending.is_killed_for_memory && vitals.exhaustions.empty()) continue;
    Finding finding{.kind = "out-of-memory", .is_problem = true, .proof = {"summary"}};
    finding.is_fatal = ending.has_run_out_of_memory();
    finding.cost = LengthOf(program.range);
    if (ending.is_killed_for_memory) {
      finding.when = {vitals.range.to, vitals.range.to};
      finding.summary = fmt::format(
          "The kernel killed the process for want of memory{}.",
          vitals.memory_limit > 0 ? ", at its cgroup's limit of " + Size(vitals.memory_limit) : "");
      finding.evidence = {{"limit", Whole(vitals.memory_limit)}};
    } else {
      const NodeId stack = process.exhaustion_stack;
      finding.when = {vitals.exhaustions.front().time, vitals.exhaustions.back().time};
      finding.summary = fmt::format(
          "The JVM threw an OutOfMemoryError ({}){}{}.", Name(vitals.exhaustions.front().text),
          stack != analysis::kRoot ? " in " + program.stacks.Describe(stack) : "",
          finding.is_fatal ? ", and ended" : "");
      finding.methods = program.stacks.ListMethods(stack);
      finding.evidence = {{"errors", Whole(vitals.exhaustions.size())},
                          {"limit", Whole(vitals.heap_limit)}};
      finding.proof = {"view gc", "jdk.JavaErrorThrow"};
    }
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kExhaustionRule(FindExhaustion);

}  // namespace
}  // namespace tailfin::explain
