// How a process has ended, unless that was well or for want of memory.
#include <fmt/format.h>

#include <set>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindCrash(const Program& program, std::vector<Finding>& findings) {
  // The programs of a build and a server's workers often fail on purpose, so that is not told.
  std::optional<Finding> last_end;
  for (const Process& process : program.processes) {
    const analysis::Ending& ending = process.ending;
    if (ending.has_run_out_of_memory() || ending.Describe().empty()) continue;
    Finding finding{.kind = "end", .when = {ending.time, ending.time}, .proof = {"summary"}};
    // A process that is seen only from outside has no stack for its fault.
    const bool is_fault =
        std::set<std::string>{"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT"}.contains(
            ending.signal);
    if (!ending.is_crash && !is_fault) {
      finding.summary = ending.signal.empty()
                            ? fmt::format("The process {}.", ending.Describe())
                            : fmt::format("The process was killed by {}.", Name(ending.signal));
      finding.cost = ending.signal == "SIGKILL" ? LengthOf(program.range) / 10 : 0;
      if (ending.signal == "SIGKILL" || program.pid() != 0) last_end = finding;
      continue;
    }
    const NodeId stack = process.crash_stack;
    finding.kind = "crash";
    finding.is_problem = finding.is_fatal = true;
    finding.summary =
        fmt::format("The process crashed with {}{}{}.", Name(ending.signal),
                    stack != analysis::kRoot ? " in " + program.stacks.Describe(stack) : "",
                    ending.message.empty() ? "" : ": " + Name(ending.message));
    finding.methods = program.stacks.ListMethods(stack);
    finding.evidence = {{"signal", ending.signal}, {"pid", int64_t{process.vitals.process.pid}}};
    if (!ending.message.empty()) finding.evidence.emplace_back("message", ending.message);
    finding.proof = {"threads", "tailfin.FatalSignal"};
    findings.push_back(std::move(finding));
  }
  if (last_end) findings.push_back(*last_end);
}

const RuleRegistration kCrashRule(FindCrash);

}  // namespace
}  // namespace tailfin::explain
