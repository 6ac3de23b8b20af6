// Memory that keeps growing. That is a problem only near a limit, since a cache grows too.
#include <fmt/format.h>

#include <algorithm>

#include "tools/explain/program.hpp"

namespace tailfin::explain {
namespace {

struct Growth {
  Point first, last;
  double size() const { return last.value - first.value; }
};

// Garbage makes the figure swing, so the lowest of each quarter stands for what is in use.
std::optional<Growth> FindGrowth(const Points& all) {
  if (all.size() < 3) return std::nullopt;
  // It counts from the last time at which the figure was near its lowest.
  const double least = std::ranges::min(all, {}, &Point::value).value;
  const double near = least + (all.back().value - least) / 20;
  const auto low = std::find_if(all.rbegin(), all.rend(),
                                [&](const Point& point) { return point.value <= near; });
  const std::span<const Point> points(low.base() - 1, all.end());
  const size_t parts = std::min<size_t>(points.size(), 4);
  if (parts < 3) return std::nullopt;
  std::vector<double> floors;
  for (size_t part = 0; part < parts; ++part) {
    const size_t from = part * points.size() / parts, to = (part + 1) * points.size() / parts;
    floors.push_back(std::ranges::min(points.subspan(from, to - from), {}, &Point::value).value);
  }
  // A full heap is collected again and again, and rises no more.
  const double slack = floors.back() / 50;
  const auto falls = [&](double before, double after) { return after < before - slack; };
  if (std::ranges::adjacent_find(floors, falls) != floors.end() || floors.back() < 1.3 * floors[0])
    return std::nullopt;
  // A process gives memory back as it ends, so the last point will not do.
  const double peak =
      std::ranges::max(points.last(parts == 4 ? points.size() / 4 + 1 : 1), {}, &Point::value)
          .value;
  const auto full =
      std::ranges::find_if(points, [&](const Point& point) { return point.value >= 0.98 * peak; });
  return Growth{points.front(), {full->time, peak}};
}

void NameSuspect(const Program& program, bool is_heap, Finding& finding) {
  const Stacks& stacks = program.stacks;
  if (const auto [stack, bytes] = stacks.Heaviest(SumByStack(program.live)); bytes > 0) {
    finding.summary += fmt::format(" Of the sampled objects that are still alive, {} come from {}.",
                                   Percent(bytes / Sum(program.live)), stacks.Describe(stack));
    finding.methods = stacks.ListMethods(stack);
    finding.evidence.emplace_back("live", Whole(bytes));
    finding.proof = {"view leaks", "live", finding.methods.empty() ? "" : finding.methods[0]};
    return;
  }
  if (const auto [stack, time] = stacks.Heaviest(program.OwnCpu(finding.when)); time > 0) {
    finding.summary += " The busiest method meanwhile was " + stacks.Describe(stack) + '.';
    finding.methods = stacks.ListMethods(stack);
  }
  finding.summary += " No allocation was watched; record with --leaks to see which stay alive.";
  finding.proof = {is_heap ? "view gc" : "view hot-methods", "cpu"};
}

void FindLeak(const Program& program, std::vector<Finding>& findings) {
  constexpr double kLeastToMention = 64 << 20;
  for (const Process& process : program.processes) {
    const Vitals& vitals = process.vitals;
    const bool is_killed = process.ending.is_killed_for_memory;
    const bool is_heap = !vitals.heap.empty() && !is_killed;
    const std::optional<Growth> growth = FindGrowth(is_heap ? vitals.heap : vitals.resident);
    if (!growth) continue;
    const double limit = is_heap ? vitals.heap_limit : vitals.memory_limit;
    const model::TimeRange when{growth->first.time, growth->last.time};
    const bool has_run_out = is_killed || (is_heap && !vitals.exhaustions.empty());
    const bool is_near =
        limit > 0 && growth->last.value > 0.8 * limit && growth->size() > limit / 4;
    const bool has_stopped = LengthOf({when.to, vitals.range.to}) > LengthOf(when) / 2;
    // A JVM's resident memory grows while its heap fills for the first time.
    if (!has_run_out && !is_near &&
        (has_stopped || growth->size() < kLeastToMention || LengthOf(when) < 5 * kSecond ||
         (vitals.is_jvm && !is_heap))) {
      continue;
    }
    Finding finding{.kind = "leak", .is_problem = has_run_out || is_near, .when = when};
    finding.when.to = finding.is_problem ? vitals.range.to : when.to;
    finding.is_fatal = process.ending.has_run_out_of_memory();
    finding.cost = LengthOf(when) * (finding.is_problem ? 1 : 0.3);
    finding.causes = {"out-of-memory", "gc", "safepoint"};
    finding.summary =
        fmt::format("{} grew from {} to {} in {}{}{}.",
                    is_heap ? "The heap in use after collections" : "Resident memory",
                    Size(growth->first.value), Size(growth->last.value), Time(LengthOf(when)),
                    limit > 0 ? ", of at most " + Size(limit) : "",
                    finding.is_fatal ? ", and the process died of that"
                    : has_run_out    ? ", and ran out"
                                     : "");
    finding.evidence = {{"first", Whole(growth->first.value)},
                        {"last", Whole(growth->last.value)},
                        {"limit", Whole(limit)}};
    NameSuspect(program, is_heap, finding);
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kLeakRule(FindLeak);

}  // namespace
}  // namespace tailfin::explain
