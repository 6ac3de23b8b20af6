// Threads that wait for each other at the end of the recording.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

using ReportedThread = analysis::ThreadReport::Thread;

// A thread dump names its frames, but only the samples tell whose code they are.
std::string OwnMethodOf(const Program& program, const ReportedThread& thread, Finding& finding) {
  const Rows waits = Select(program.waits, [&](const Row& row) {
    return program.ThreadOf(row).os_id == thread.id && program.WaitOf(row).owner == thread.owner;
  });
  if (waits.empty()) return thread.stack.empty() ? "" : thread.stack[0].method;
  const NodeId stack = std::ranges::max(waits, {}, &Row::end)->stack;
  for (const Row* row : waits) {
    if (row->stack != stack) continue;
    finding.when.Extend({row->time, row->end});
    finding.cost += static_cast<double>(row->weight);
  }
  return program.stacks.NameOf(program.stacks.OwnMethodOf(stack));
}

void FindDeadlock(const Program& program, std::vector<Finding>& findings) {
  constexpr size_t kMostNamed = 4;
  for (const Process& process : program.processes) {
    if (process.threads == nullptr) continue;
    for (const std::vector<const ReportedThread*>& cycle : process.threads->ListDeadlocks()) {
      Finding finding{.kind = "deadlock", .is_problem = true, .is_fatal = true};
      finding.when = {process.threads->time, process.threads->time};
      std::vector<std::string> clauses;
      for (const ReportedThread* thread : cycle) {
        const std::string method = OwnMethodOf(program, *thread, finding);
        if (!method.empty() && std::ranges::count(finding.methods, method) == 0)
          finding.methods.push_back(method);
        if (clauses.size() == kMostNamed) continue;
        clauses.push_back(fmt::format("{} waits{} for a lock that {} holds", Name(thread->name),
                                      method.empty() ? "" : " in " + Name(method),
                                      Name(thread->owner)));
      }
      finding.summary = fmt::format(
          "{} deadlocked: {}.",
          cycle.size() == 1 ? "A thread is" : fmt::format("{} threads are", cycle.size()),
          fmt::join(clauses, "; "));
      finding.evidence = {{"threads", Whole(cycle.size())}};
      finding.proof = {"threads", "wall", finding.methods.empty() ? "" : finding.methods[0]};
      finding.causes = {"hang", "lock", "wait"};
      findings.push_back(std::move(finding));
    }
  }
}

const RuleRegistration kDeadlockRule(FindDeadlock);

}  // namespace
}  // namespace tailfin::explain
