#include <fmt/format.h>

#include <map>

#include "common/base/text.hpp"
#include "common/process/procfs.hpp"
#include "common/process/threads/thread_dump.hpp"
#include "format/model/thread_dump.hpp"
#include "format/wire/layout.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/thread_report.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

constexpr model::Nanos kNearEnough = 10 * model::kSecond;

std::vector<ThreadReport::Frame> NameFrames(const threads::DumpedThread& thread) {
  std::vector<ThreadReport::Frame> frames;
  for (const symbols::NativeFrame& frame : thread.native.frames) {
    if (!frame.module) {
      frames.push_back({fmt::format("{:#x}", frame.address)});
      continue;
    }
    for (const symbols::SourceFrame& source : frame.module->Resolve(frame.address)) {
      frames.push_back({source.function, source.line});
    }
  }
  for (const hotspot::JavaFrame& frame : thread.java.frames) {
    frames.push_back({frame.method->holder + '.' + frame.method->name, frame.line});
  }
  return frames;
}

ThreadReport ReadLiveThreads(pid_t pid) {
  const std::vector<uint32_t> process = ProcessStatus::Read(pid).Numbers("Tgid");
  if (!process.empty() && !std::cmp_equal(process[0], pid)) {
    throw Error(fmt::format("{} is a thread; give the id of its process, {}", pid, process[0]));
  }
  const auto stat = ProcessStat::Read(pid);
  ThreadReport report{static_cast<uint32_t>(pid), stat ? stat->name() : "", model::Now()};
  const threads::ThreadDump dump = threads::DumpThreads(
      symbols::ModuleStore::Shared(), symbols::TargetFiles(pid), wire::IsNameOfAgentThread);
  if (dump.threads.empty()) {
    throw Error(fmt::format("there is no process {}; `ps` shows the ids", pid));
  }
  for (const std::string& notice : dump.notices) Tell(notice);
  for (const threads::DumpedThread& thread : dump.threads) {
    report.threads.push_back(
        {thread.name(), static_cast<uint64_t>(thread.inner_id), thread.is_virtual, thread.state,
         thread.waiting_for, thread.owner, static_cast<uint64_t>(thread.owner_id), thread.deadlock,
         NameFrames(thread), thread.java.truncated || thread.native.truncated});
  }
  return report;
}

// Keeps, of each process, the thread dump that is nearest to a time.
class NearestDumps final : public model::Sink {
 public:
  explicit NearestDumps(model::Nanos time) : time_(time) {}

  void Write(const model::Chunk& chunk, const model::Batch& batch) override {
    end = std::max(end, chunk.range.to);
    for (const model::EventTable& table : batch.tables) {
      if (!IsThreadDump(chunk.constants.types[table.type])) continue;
      for (size_t row = 0; row < table.rows(); ++row) {
        const model::Nanos start = table.start(row);
        ThreadReport& report = by_pid[chunk.process.pid];
        if (report.threads.empty() || Distance(start) < Distance(report.time)) {
          report = {chunk.process.pid,
                    chunk.process.name,
                    start,
                    {},
                    std::string(batch.strings[table.field(model::kMissing, row)])};
        }
        if (start == report.time)
          report.threads.push_back(ReadRow(chunk.constants, batch, table, row));
      }
    }
  }

  std::map<uint32_t, ThreadReport> by_pid;
  model::Nanos end = 0;  // Of the recording.

 private:
  // A .jfr file adds annotations to the fields.
  static bool IsThreadDump(const model::EventType& type) {
    return type.name == model::ThreadDumpType().name &&
           std::ranges::equal(type.fields, model::ThreadDumpType().fields,
                              [](const model::Field& one, const model::Field& other) {
                                return one.name == other.name && one.kind == other.kind;
                              });
  }

  static ThreadReport::Thread ReadRow(const model::Constants& constants, const model::Batch& batch,
                                      const model::EventTable& table, size_t row) {
    const auto text = [&](size_t field) {
      return std::string(batch.strings[table.field(field, row)]);
    };
    const model::Thread& entry = constants.threads[table.thread(row)];
    ThreadReport::Thread thread{entry.name(),
                                entry.os_id,
                                entry.is_virtual,
                                text(model::kDumpedState),
                                text(model::kWaitingFor),
                                text(model::kOwner),
                                table.field(model::kOwnerId, row),
                                table.field(model::kDeadlock, row)};
    const model::Stack& stack = constants.stacks[table.stack(row)];
    for (const model::Id frame : stack.frames) {
      thread.stack.push_back({constants.FrameName(frame), constants.frames[frame].line});
    }
    thread.is_truncated = stack.truncated;
    return thread;
  }

  uint64_t Distance(model::Nanos time) const {
    return static_cast<uint64_t>(std::max(time, time_)) -
           static_cast<uint64_t>(std::min(time, time_));
  }

  model::Nanos time_;
};

class Threads final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add(
        {"SOURCE", "", "The id of a process, recorded or not; or a .tfin or .jfr file", true},
        source_);
    options.Add(
        {"--at", "TIME", "In a file, the thread dump nearest to this time, and not the last"},
        [this](const std::string& text) { at_ = ParseTime(text); });
    options.Add({"--pid", "PID", "In a file of several processes, this one"},
                [this](const std::string& text) { pid_ = ParsePid(text); });
    options.AddFlag("--json", "Print one JSON object", json_);
    options.SetExamples(
        "  tailfin threads 4242                    even if it is stopped or hangs\n"
        "  tailfin threads incident.tfin --at 14:30");
  }

  int Run() override {
    const bool is_process = source_.find_first_not_of("0123456789 \t\r") == std::string::npos;
    if (is_process && (at_ || pid_ != 0)) {
      throw Error(fmt::format("--at and --pid are for a file; `tailfin dump {} -o FILE` makes one",
                              source_),
                  ExitStatus::kUsage);
    }
    const ThreadReport report = is_process ? ReadLiveThreads(ParsePid(source_)) : ReadFile();
    json_ ? PrintAsJson(report) : PrintAsText(report);
    return input_.status();
  }

 private:
  ThreadReport ReadFile() {
    NearestDumps dumps(at_.value_or(INT64_MAX));
    input_.Read({source_}, dumps);
    auto& found = dumps.by_pid;
    if (found.empty()) {
      throw Error(
          fmt::format("{} has no thread dump; a dump or a snapshot has one only if the process "
                      "was alive and being recorded",
                      source_));
    }
    const auto chosen = pid_ == 0 && found.size() == 1 ? found.begin() : found.find(pid_);
    if (chosen == found.end()) {
      std::vector<uint32_t> pids;
      pids.reserve(found.size());
      for (const auto& [pid, report] : found) pids.push_back(pid);
      throw Error(fmt::format("{} has the threads of {}; choose one with --pid", source_,
                              fmt::join(pids, ", ")),
                  ExitStatus::kUsage);
    }
    ThreadReport& report = chosen->second;
    if (!report.missing.empty()) Tell(Printable(report.missing));
    const model::Nanos wanted = at_.value_or(dumps.end);
    if (report.time < wanted - kNearEnough || report.time - kNearEnough > wanted) {
      Tell(fmt::format("there is no thread dump at {}; this is the nearest", FormatTime(wanted)));
    }
    std::ranges::stable_sort(report.threads, {}, &ThreadReport::Thread::id);
    return std::move(report);
  }

  std::string source_;
  std::optional<model::Nanos> at_;
  pid_t pid_ = 0;
  bool json_ = false;
  Input input_;
};

const Registration<Threads> kThreads(
    {"threads", Group::kRecording, 55,
     "Show each thread's state, stack and lock, and any deadlock"});

}  // namespace
}  // namespace tailfin::cli
