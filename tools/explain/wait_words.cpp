#include "tools/explain/wait_words.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailfin::explain {
namespace {

// By the name of a thread: the times in which others waited for it. They are in order and apart.
using Holdings = std::map<std::string, std::vector<model::TimeRange>>;

Holdings FindHoldings(const Program& program, Rows waiters, model::TimeRange window) {
  std::ranges::sort(waiters, {}, &Row::time);
  Holdings holdings;
  for (const Row* row : waiters) {
    const std::string& owner = program.WaitOf(*row).owner;
    const model::TimeRange time{std::max(row->time, window.from), std::min(row->end, window.to)};
    if (owner.empty() || time.empty()) continue;
    std::vector<model::TimeRange>& times = holdings[owner];
    if (times.empty() || !times.back().Overlaps(time)) times.push_back(time);
    times.back().Extend(time);
  }
  return holdings;
}

// What the threads did while they held the lock, except for waiting for one.
StackWeights SumWhileHolding(const Program& program, const Rows& rows, const Holdings& holdings) {
  StackWeights weights;
  for (const Row* row : rows) {
    const auto held = holdings.find(program.ThreadOf(*row).name);
    if (held == holdings.end() || (row->wait != analysis::kNoWait &&
                                   program.WaitOf(*row).reason == model::WaitReason::kLock)) {
      continue;
    }
    for (auto time = std::ranges::lower_bound(held->second, row->time, {}, &model::TimeRange::to);
         time != held->second.end() && time->from <= row->end; ++time) {
      weights.emplace_back(row->stack, row->WeightIn(*time));
    }
  }
  return weights;
}

}  // namespace

void TellOfHolder(const Program& program, const Rows& waiters, Finding& finding) {
  const Stacks& stacks = program.stacks;
  const Holdings holdings = FindHoldings(program, waiters, finding.when);
  const bool is_one = holdings.size() == 1;
  if (is_one) finding.evidence.emplace_back("owner", holdings.begin()->first);
  // The name of an owner is a sample too, so only a sole owner is sure to have held it when idle.
  Rows waits = program.waits;
  if (is_one) waits.insert(waits.end(), program.idle.begin(), program.idle.end());
  const auto [waited_in, waited] = stacks.Heaviest(SumWhileHolding(program, waits, holdings));
  const auto [ran_in, ran] = stacks.Heaviest(SumWhileHolding(program, program.cpu, holdings));
  if (std::max(waited, ran) <= LengthOf(finding.when) / 10) return;
  const NodeId stack = waited > ran ? waited_in : ran_in;
  const auto row = std::ranges::find(waits, stack, &Row::stack);
  finding.summary += fmt::format(
      " Its holder{} {} in {}.", is_one ? ", " + Name(holdings.begin()->first) + ',' : "",
      waited > ran ? "waited" + DescribeWait(program.WaitOf(**row)) : "computed",
      stacks.Describe(stack));
  const std::string& method = stacks.NameOf(stacks.OwnMethodOf(stack));
  if (std::ranges::count(finding.methods, method) == 0)
    finding.methods.insert(finding.methods.begin() + (finding.methods.empty() ? 0 : 1), method);
}

}  // namespace tailfin::explain
