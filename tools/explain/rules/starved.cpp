// Threads that were ready to run and had no processor: for a limit, a busy machine, or their
// number.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

void FindStarvation(const Program& program, std::vector<Finding>& findings) {
  if (Sum(program.runnable) < kSecond) return;
  const model::TimeRange when = program.Busiest(program.runnable);
  const double length = std::max(LengthOf(when), 1.0);
  const double waited = Sum(program.runnable, when), ran = Sum(program.cpu, when);
  if (waited < ran / 2) return;
  const Vitals& vitals =
      std::ranges::max_element(program.processes, {}, [](const Process& process) {
        return process.vitals.busy_processors.size();
      })->vitals;
  const double throttled = MeanIn(vitals.throttled, when), steal = MeanIn(vitals.steal, when);
  const double used = std::max(ran / length, program.cores_of_all);
  const double of_others = std::max(MeanIn(vitals.busy_processors, when) - used, 0.0);

  Finding finding{.kind = "starved", .when = when, .cost = waited};
  finding.summary = fmt::format("Threads waited {} for a processor and ran for {}, within {}. ",
                                Time(waited), Time(ran), Time(length));
  finding.evidence = {{"runnable", Whole(waited)}, {"cpu", Whole(ran)}};
  const bool is_much = waited >= ran && length >= 2.5 * kSecond && waited >= length / 2;
  if (throttled >= 0.25) {
    finding.kind = "throttled";
    finding.is_problem = waited >= 1.5 * kSecond;
    finding.summary +=
        fmt::format("Its cgroup allows {:.2g} cores, and was throttled in {} of its periods.",
                    vitals.cpu_limit, Percent(throttled));
    finding.evidence.insert(finding.evidence.end(),
                            {{"cpuLimit", vitals.cpu_limit}, {"throttledShare", throttled}});
  } else if (vitals.processors > 0 && of_others + steal * vitals.processors > 1.5 * used) {
    finding.is_problem = is_much;
    finding.summary += fmt::format(
        "Other processes used {:.1f} of the host's {:.0f} processors{}.", of_others,
        vitals.processors,
        steal >= 0.05 ? ", and the hypervisor took " + Percent(steal) + " of the time" : "");
    finding.evidence.insert(finding.evidence.end(), {{"otherCores", of_others}, {"steal", steal}});
  } else {
    // That is how a machine is used to the full, and it costs no throughput.
    finding.cost = std::min(waited, ran) / 10;
    if (used < vitals.processors / 2) return;  // Nothing tells who had the processors.
    finding.summary += "More threads were ready than there were processors.";
  }
  finding.methods = program.stacks.ListMethods(program.stacks.Heaviest(program.OwnCpu(when)).first);
  finding.proof = {"view hot-methods", "runnable"};
  finding.causes = {"lock", "gc", "safepoint", "hot-method", "wait"};
  findings.push_back(std::move(finding));
}

const RuleRegistration kStarvationRule(FindStarvation);

}  // namespace
}  // namespace tailfin::explain
