#include "tools/explain/wait_words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tailfin::explain {

void TellOfHolder(const Program& program, const Rows& waiters, Finding& finding) {
  const Stacks& stacks = program.stacks;
  std::map<std::string, double> owners;
  std::set<analysis::ThreadId> waiting;
  for (const Row* row : waiters) {
    waiting.insert(program.IdOf(*row));
    if (const std::string& owner = program.WaitOf(*row).owner; !owner.empty())
      owners[owner] += row->WeightIn(finding.when);
  }
  if (owners.empty()) return;
  const auto main_owner = std::ranges::max_element(
      owners, {}, [](const std::pair<const std::string, double>& entry) { return entry.second; });
  const bool is_one = main_owner->second > 0.6 * Sum(waiters, finding.when);
  const MethodId locker = stacks.SiteOf(stacks.Heaviest(SumByStack(waiters, finding.when)).first);
  // Threads that take turns hold the lock below the method in which they wait for it.
  const auto may_hold = [&](const Row& row) {
    if (row.wait != analysis::kNoWait && program.WaitOf(row).reason == model::WaitReason::kLock)
      return false;
    return is_one ? program.ThreadOf(row).name == main_owner->first
                  : waiting.contains(program.IdOf(row)) && stacks.Holds(row.stack, locker);
  };
  Rows waits = Select(program.waits, may_hold);
  if (is_one) std::ranges::copy(Select(program.idle, may_hold), std::back_inserter(waits));
  const auto [waited_in, waited] = stacks.Heaviest(SumByStack(waits, finding.when));
  const auto [ran_in, ran] =
      stacks.Heaviest(SumByStack(Select(program.cpu, may_hold), finding.when));
  if (is_one) finding.evidence.emplace_back("owner", main_owner->first);
  if (std::max(waited, ran) < LengthOf(finding.when) / 10) return;
  const NodeId stack = waited > ran ? waited_in : ran_in;
  const auto row = std::ranges::find(waits, stack, &Row::stack);
  finding.summary +=
      fmt::format(" Its holder{} {} in {}.", is_one ? ", " + Name(main_owner->first) + ',' : "",
                  waited > ran ? "waited" + DescribeWait(program.WaitOf(**row)) : "computed",
                  stacks.Describe(stack));
  const std::string& method = stacks.NameOf(stacks.OwnMethodOf(stack));
  if (std::ranges::count(finding.methods, method) == 0)
    finding.methods.insert(finding.methods.begin() + (finding.methods.empty() ? 0 : 1), method);
}

}  // namespace tailfin::explain
