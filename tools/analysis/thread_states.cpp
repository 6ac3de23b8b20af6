#include "tools/analysis/thread_states.hpp"

#include <algorithm>

#include "common/process/threads/deadlocks.hpp"
#include "format/model/cpu_count.hpp"
#include "format/model/thread_dump.hpp"
#include "format/model/thread_time.hpp"
#include "format/wire/fault_area.hpp"

namespace tailfin::analysis {
namespace {

constexpr std::string_view kFatalSignalType = "tailfin.FatalSignal";
// A thread dump this near to the time is used, and a thread with no sample this near is left out.
constexpr model::Nanos kNear = 1500 * model::kMillisecond;
// Samples do not show time limits, so a cycle of waits is a deadlock only once it has lasted so
// long.
constexpr model::Nanos kLongestPatience = 2 * model::kSecond;

void NameFrames(const model::Constants& constants, model::Id id, ThreadReport::Thread& thread) {
  const model::Stack& stack = constants.stacks[id];
  thread.stack.clear();
  for (const model::Id frame : stack.frames)
    thread.stack.push_back({constants.FrameName(frame), constants.frames[frame].line});
  thread.is_truncated = stack.truncated;
}

std::string_view StateOfSample(const EventRow& event) {
  const std::string& type = event.type().name;
  if (type == kFatalSignalType) return "CRASHED";
  if (type == wire::kThreadAtCrashEventName) return event.Text("state");
  if (type != model::WallSampleType().name) return "RUNNABLE";
  if (event.Text("reason") == "lock") return "BLOCKED";
  const std::string_view state = event.Text("state");
  return state == "STATE_UNINTERRUPTIBLE" ? "UNINTERRUPTIBLE"
         : state == "STATE_STOPPED"       ? "STOPPED"
                                          : "WAITING";
}

// `since` has, for each thread, when its wait began.
void FindDeadlocksInSamples(const std::vector<model::Nanos>& since, ThreadReport& report) {
  std::multimap<std::string_view, size_t> by_name;
  for (size_t index = 0; index < since.size(); ++index)
    by_name.emplace(report.threads[index].name, index);
  std::vector<std::optional<size_t>> owners(since.size());
  for (size_t index = 0; index < since.size(); ++index) {
    ThreadReport::Thread& thread = report.threads[index];
    if (thread.owner.empty() || by_name.count(thread.owner) != 1) continue;
    const size_t owner = by_name.find(thread.owner)->second;
    thread.owner_id = report.threads[owner].id;
    if (since[index] <= report.time - kLongestPatience) owners[index] = owner;
  }
  uint64_t number = 0;
  for (const std::vector<size_t>& cycle : threads::FindCycles(owners)) {
    ++number;
    for (const size_t index : cycle) report.threads[index].deadlock = number;
  }
}

}  // namespace

std::vector<std::vector<const ThreadReport::Thread*>> ThreadReport::ListDeadlocks() const {
  std::map<uint64_t, std::map<uint64_t, const Thread*>> members;
  for (const Thread& thread : threads) {
    if (thread.deadlock != 0) members[thread.deadlock][thread.id] = &thread;
  }
  std::vector<std::vector<const Thread*>> cycles;
  for (auto& [number, left] : members) {
    std::vector<const Thread*>& cycle = cycles.emplace_back();
    for (auto next = left.begin(); next != left.end(); next = left.find(cycle.back()->owner_id)) {
      cycle.push_back(next->second);
      left.erase(next);
    }
  }
  return cycles;
}

uint64_t ThreadStates::Distance(model::TimeRange when) const {
  const model::Nanos nearest = std::max(when.from, std::min(time_, when.to));
  return static_cast<uint64_t>(std::max(nearest, time_)) -
         static_cast<uint64_t>(std::min(nearest, time_));
}

void ThreadStates::Write(const model::Chunk& chunk, const model::Batch& batch) {
  for (const model::EventTable& table : batch.tables) {
    const std::string& type = chunk.constants.types[table.type].name;
    const bool is_dump = type == model::ThreadDumpType().name;
    if (!is_dump && type != model::WallSampleType().name && type != model::CpuSampleType().name &&
        type != kFatalSignalType && type != wire::kThreadAtCrashEventName) {
      continue;
    }
    Process& process = by_pid_[chunk.process.pid];
    process.dump.pid = chunk.process.pid;
    process.dump.name = chunk.process.name;
    for (size_t row = 0; row < table.rows(); ++row) {
      const EventRow event(chunk, batch, table, row);
      process.last_time = std::max(process.last_time, event.end());
      is_dump ? ReadDump(chunk, event, process) : ReadSample(event, process);
    }
  }
}

void ThreadStates::ReadDump(const model::Chunk& chunk, const EventRow& event,
                            Process& process) const {
  ThreadReport& report = process.dump;
  const model::Nanos start = event.start();
  if (report.threads.empty() || Distance({start, start}) < Distance({report.time, report.time})) {
    report = {report.pid, report.name, start, {}, std::string(event.Text("missing"))};
  }
  if (start != report.time) return;
  const model::Thread& entry = event.thread();
  NameFrames(chunk.constants, event.stack(),
             report.threads.emplace_back(ThreadReport::Thread{
                 entry.name(), entry.os_id, entry.is_virtual, std::string(event.Text("state")),
                 std::string(event.Text("waitingFor")), std::string(event.Text("owner")),
                 static_cast<uint64_t>(event.Integer("ownerId")),
                 static_cast<uint64_t>(event.Integer("deadlock"))}));
}

void ThreadStates::ReadSample(const EventRow& event, Process& process) const {
  const model::Thread& entry = event.thread();
  if (entry.os_id == 0) return;
  const std::string& type = event.type().name;
  const model::TimeRange when{event.start(), event.end()};
  const bool is_of_crash = type == kFatalSignalType || type == wire::kThreadAtCrashEventName;
  if (type == kFatalSignalType) process.crashed_at = when.from;
  if (is_of_crash && when.from > time_) return;
  Sighting& seen = process.sightings[entry.os_id];
  // The last waits of a process that has died are taken to last until the daemon hears of that. A
  // thread that ran at the crash keeps the stack of its last sample.
  uint64_t distance = is_of_crash && event.stack() != model::kNone ? 0 : Distance(when);
  if (is_of_crash && event.stack() == model::kNone) {
    seen.thread.name = entry.name();
    seen.thread.id = entry.os_id;
    seen.when = when;
    seen.is_running_at_crash = true;
    return;
  }
  // A CPU sample nearby says more than a wait of a thread that has mostly run.
  constexpr model::Nanos kDoubt = 20 * model::kMillisecond;
  const bool is_wait = type == model::WallSampleType().name;
  if (!is_of_crash)
    distance += is_wait && event.Integer("wallTime") < (when.to - when.from) / 2 ? kDoubt : 1;
  if (distance > seen.distance) return;
  const std::string_view lock = event.Text("waitingFor");
  const bool goes_on =
      !lock.empty() && lock == seen.thread.waiting_for && when.from - seen.when.to < kDoubt;
  if (!goes_on) seen.still_since = when.from;
  seen.thread = {entry.name(),
                 entry.os_id,
                 false,
                 std::string(StateOfSample(event)),
                 std::string(lock),
                 std::string(event.Text("owner"))};
  seen.when = when;
  seen.distance = distance;
  seen.stack = event.stack();
}

void ThreadStates::EndChunk(const model::Chunk& chunk) {
  const auto process = by_pid_.find(chunk.process.pid);
  if (process == by_pid_.end()) return;
  for (auto& [id, seen] : process->second.sightings) {
    if (seen.stack != model::kNone)
      NameFrames(chunk.constants, std::exchange(seen.stack, model::kNone), seen.thread);
  }
}

ThreadReport ThreadStates::ReportOf(const Process& process) const {
  const model::Nanos time =
      std::min({time_, process.last_time, process.crashed_at.value_or(INT64_MAX)});
  const auto is_near = [&](model::TimeRange when) {
    return when.from - kNear <= time && time - kNear <= when.to;
  };
  ThreadReport sampled{process.dump.pid, process.dump.name, time, {}, "", true};
  std::vector<model::Nanos> since;
  for (const auto& [id, seen] : process.sightings) {
    if (seen.thread.id == 0 || !is_near(seen.when)) continue;
    ThreadReport::Thread& thread = sampled.threads.emplace_back(seen.thread);
    if (seen.is_running_at_crash && thread.state != "RUNNABLE")
      thread = {thread.name, thread.id, false, "RUNNABLE"};
    since.push_back(seen.still_since);
  }
  FindDeadlocksInSamples(since, sampled);
  ThreadReport dump = process.dump;
  const bool is_dump_near = is_near({dump.time, dump.time}) && process.crashed_at != time;
  if (!sampled.threads.empty() && (dump.threads.empty() || !is_dump_near)) return sampled;
  // Where the daemon may not read a JVM, its agent has given the samples their stacks.
  for (ThreadReport::Thread& thread : dump.threads) {
    const auto seen = process.sightings.find(thread.id);
    if (!is_dump_near || !thread.stack.empty() || seen == process.sightings.end() ||
        !is_near(seen->second.when) || seen->second.thread.stack.empty() ||
        (thread.state == "RUNNABLE") != (seen->second.thread.state == "RUNNABLE")) {
      continue;
    }
    thread = seen->second.thread;
    dump.is_from_samples = true;
  }
  std::ranges::stable_sort(dump.threads, {}, &ThreadReport::Thread::id);
  return dump;
}

std::map<uint32_t, ThreadReport> ThreadStates::MakeReports() const {
  std::map<uint32_t, ThreadReport> reports;
  for (const auto& [pid, process] : by_pid_) {
    if (ThreadReport report = ReportOf(process); !report.threads.empty())
      reports[pid] = std::move(report);
  }
  return reports;
}

}  // namespace tailfin::analysis
