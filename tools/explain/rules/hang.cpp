// Threads with work in hand that have not moved for the last seconds of the recording.
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "tools/explain/program.hpp"
#include "tools/explain/wait_words.hpp"

namespace tailfin::explain {
namespace {

constexpr double kShortestHang = 4 * kSecond;

// The rows of a thread's last wait, if that lasts until the end and the thread has not run since.
Rows FindLastWait(Rows waits, model::Nanos last_run, model::Nanos end) {
  std::ranges::sort(waits, std::greater(), &Row::end);
  Rows still;
  for (const Row* row : waits) {
    const model::Nanos until = still.empty() ? end : still.back()->time;
    const bool is_whole = static_cast<double>(row->weight) > 0.98 * LengthOf({row->time, row->end});
    if (row->stack != waits[0]->stack || !is_whole || LengthOf({last_run, row->time}) == 0 ||
        LengthOf({row->end, until}) > kSecond) {
      break;
    }
    still.push_back(row);
  }
  return still;
}

// Such a process has got out of its waits, even if no sample shows it.
bool HasExited(const Program& program, const Row& row) {
  const uint32_t pid = program.dictionary.processes[program.ThreadOf(row).process].pid;
  return std::ranges::any_of(program.processes, [&](const Process& process) {
    return process.vitals.process.pid == pid && !process.vitals.is_jvm && process.ending.status;
  });
}

void FindHang(const Program& program, std::vector<Finding>& findings) {
  using Reason = model::WaitReason;
  const Stacks& stacks = program.stacks;
  std::map<analysis::ThreadId, Rows> by_thread;
  std::map<analysis::ThreadId, model::Nanos> last_runs;
  // The JDK's own events are of waits that have ended.
  for (const Row* row : program.waits) {
    if (program.dictionary.measures[row->measure].name == "wall")
      by_thread[program.IdOf(*row)].push_back(row);
  }
  std::set<analysis::ThreadId> were_idle;
  for (const Row* row : program.idle) were_idle.insert(program.IdOf(*row));
  // A thread that wakes again and again, even for a moment, is slow and does not hang. But HotSpot
  // wakes one that waits for a monitor, only to look again.
  for (const Rows* rows : {&program.cpu, &program.runnable, &program.idle}) {
    for (const Row* row : *rows) {
      const auto waits = by_thread.find(program.IdOf(*row));
      if (waits == by_thread.end() ||
          (rows == &program.runnable &&
           program.WaitOf(*waits->second.back()).reason == Reason::kLock)) {
        continue;
      }
      model::Nanos& last = last_runs.try_emplace(waits->first, row->time).first->second;
      last = std::max(last, row->time);
    }
  }
  std::map<std::pair<MethodId, Reason>, std::pair<Rows, size_t>> hangs;
  for (const auto& [thread, waits] : by_thread) {
    const auto last_run = last_runs.find(thread);
    const Rows still = FindLastWait(
        waits, last_run != last_runs.end() ? last_run->second : INT64_MIN, program.range.to);
    if (Sum(still) < kShortestHang || HasExited(program, *still[0])) continue;
    const Reason reason = program.WaitOf(*still[0]).reason;
    // Any other thread may have been written to wait there for good.
    const bool has_request = stacks.IsInHandler(still[0]->stack) ||
                             (stacks.IsInTask(still[0]->stack) && were_idle.contains(thread));
    const bool must_move = reason == Reason::kLock || reason == Reason::kDisk ||
                           (has_request && reason != Reason::kJvm);
    if (!must_move) continue;
    auto& [rows, threads] = hangs[{stacks.OwnMethodOf(still[0]->stack), reason}];
    rows.insert(rows.end(), still.begin(), still.end());
    ++threads;
  }
  for (const auto& [key, hang] : hangs) {
    const auto& [rows, threads] = hang;
    const NodeId stack = rows[0]->stack;
    Finding finding{.kind = "hang", .is_problem = true, .methods = stacks.ListMethods(stack)};
    for (const Row* row : rows) finding.when.Extend({row->time, row->end});
    finding.cost = Sum(rows);
    finding.summary = fmt::format("{} waited{} in {} for {}{}, and had not moved by the end.",
                                  threads == 1 ? "Thread " + Name(program.ThreadOf(*rows[0]).name)
                                               : fmt::format("{} threads", threads),
                                  DescribeWait(program.WaitOf(*rows[0])), stacks.Describe(stack),
                                  threads == 1 ? "" : "up to ", Time(LengthOf(finding.when)));
    finding.evidence = {{"threads", Whole(threads)},
                        {"time", Whole(finding.cost)},
                        {"reason", std::string(NameOf(key.second))}};
    TellOfHolder(program, rows, finding);
    finding.proof = {"threads", "wall", stacks.NameOf(key.first)};
    finding.causes = {"wait", "lock"};
    findings.push_back(std::move(finding));
  }
}

const RuleRegistration kHangRule(FindHang);

}  // namespace
}  // namespace tailfin::explain
