// Places where threads with work in hand spend their time waiting: for locks, or for anything else.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tools/explain/program.hpp"
#include "tools/explain/wait_words.hpp"

namespace tailfin::explain {
namespace {

using Reason = model::WaitReason;

// How some threads spend a stretch of time.
struct ThreadTime {
  double waited = 0;   // At the place in question.
  double waits = 0;    // Anywhere, with work in hand.
  double working = 0;  // Those, and running or runnable.
  double idle = 0;     // In the whole recording.
  size_t threads = 0;  // That wait at that place.
};

// Any thread of a pool could have got a request. Other threads may only happen to share a name.
ThreadTime MeasureThreads(const Program& program, const Rows& rows, model::TimeRange when,
                          bool with_pools) {
  std::set<uint32_t> pools;
  std::set<analysis::ThreadId> threads;
  for (const Row* row : rows) {
    if (row->WeightIn(when) > 0 && threads.insert(program.IdOf(*row)).second)
      pools.insert(program.PoolOf(*row));
  }
  const auto counts = [&](const Row& row) {
    return with_pools ? pools.contains(program.PoolOf(row)) : threads.contains(program.IdOf(row));
  };
  const double waits = Sum(Select(program.waits, counts), when);
  return {
      Sum(rows, when), waits,
      waits + Sum(Select(program.cpu, counts), when) + Sum(Select(program.runnable, counts), when),
      Sum(Select(program.idle, counts)), threads.size()};
}

bool IsWriting(const Stacks& stacks, NodeId stack) {
  return stacks.NameOf(stacks.tree().method_of(stack)).find("write") != std::string::npos;
}

// A thread that only ever waits in one place gets its work there, or does its job by the clock.
bool HoldsUpWork(const Program& program, NodeId stack, Reason reason, const ThreadTime& time) {
  if (program.stacks.IsInHandler(stack) || reason == Reason::kLock || reason == Reason::kDisk ||
      reason == Reason::kMemory || reason == Reason::kStopped) {
    return true;
  }
  if (reason == Reason::kChild || reason == Reason::kUnknown) return false;
  const bool gets_work_elsewhere = time.idle > time.working / 20;
  // The stages of a pipeline are meant to wait for each other. A server is not, for its log.
  if (reason == Reason::kPipe) return gets_work_elsewhere && IsWriting(program.stacks, stack);
  if (gets_work_elsewhere) return true;
  // A full pool is never idle. An interpreter's native frames do not tell whether it has work.
  if (time.threads == 1 || !program.stacks.IsOfJava(stack)) return false;
  return reason == Reason::kSocket ? program.stacks.IsInTask(stack)
                                   : time.waited < 0.9 * time.waits;
}

void FindWaits(const Program& program, std::vector<Finding>& findings) {
  constexpr size_t kMostPlaces = 8;
  const Stacks& stacks = program.stacks;
  using Place = std::tuple<MethodId, Reason, bool>;
  std::map<Place, Rows> by_place;
  for (const Row* row : program.waits) {
    const analysis::Wait& wait = program.WaitOf(*row);
    // The collector's rules tell of the time for which the JVM holds a thread.
    if (wait.reason == Reason::kJvm || stacks.AsksForCollection(row->stack) ||
        (stacks.IsOfRuntime(row->stack) && wait.reason != Reason::kDisk)) {
      continue;
    }
    by_place[{stacks.OwnMethodOf(row->stack), wait.reason, wait.is_pinned}].push_back(row);
  }
  std::multimap<double, Place, std::greater<>> heaviest;
  for (const auto& [place, rows] : by_place) heaviest.emplace(Sum(rows), place);
  size_t count = 0;
  for (const auto& [total, place] : heaviest) {
    if (total < kSecond / 2 || ++count > kMostPlaces) break;
    const auto [method, reason, is_pinned] = place;
    const Rows& rows = by_place[place];
    const model::TimeRange when = program.Busiest(rows);
    const NodeId stack = stacks.Heaviest(SumByStack(rows, when)).first;
    const ThreadTime time = MeasureThreads(program, rows, when, stacks.IsInHandler(stack));
    const double share = time.waited / std::max(time.working, 1.0);
    const double at_once = time.waited / std::max(LengthOf(when), 1.0);
    const bool holds_up_work = is_pinned || HoldsUpWork(program, stack, reason, time);
    if (share < 0.1 || (!holds_up_work && share > 0.9)) continue;
    const auto row = std::ranges::find(rows, stack, &Row::stack);
    if (row == rows.end()) continue;

    Finding finding{.kind = is_pinned ? "pinned" : reason == Reason::kLock ? "lock" : "wait"};
    finding.is_problem =
        holds_up_work && share >= 0.5 && at_once >= 0.25 && time.waited >= 1.5 * kSecond;
    finding.methods = stacks.ListMethods(stack);
    finding.when = when;
    finding.cost = time.waited * (holds_up_work || time.threads > 1 ? 1 : 0.1);
    finding.summary = fmt::format(
        "{} waited{} in {} for {}{} within {}. That is {} of the time in which {} had work.",
        is_pinned           ? "Virtual threads kept their carriers while they"
        : time.threads == 1 ? "Thread " + Name(program.ThreadOf(**row).name)
                            : fmt::format("{} threads", time.threads),
        DescribeWait(program.WaitOf(**row)), stacks.Describe(stack), Time(time.waited),
        time.threads == 1 ? "" : " in all,", Time(LengthOf(when)), Percent(share),
        time.threads == 1 ? "it" : "they");
    finding.evidence = {{"time", Whole(time.waited)},
                        {"share", share},
                        {"threads", Whole(time.threads)},
                        {"reason", std::string(NameOf(reason))}};
    if (reason == Reason::kLock) TellOfHolder(program, rows, finding);
    program.CompareWithEarlier(rows, finding);
    // Another recorder's file has the JDK's events, which only this view sums.
    const bool is_sampled = program.dictionary.measures[(*row)->measure].name == "wall";
    finding.proof = {is_sampled ? "view callers" : "view waits",
                     program.dictionary.measures[(*row)->measure].name, stacks.NameOf(method)};
    if (is_pinned) finding.causes = {"wait", "lock"};
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kWaitsRule(FindWaits);

}  // namespace
}  // namespace tailfin::explain
