#include <fmt/format.h>

#include <future>
#include <map>

#include "common/base/text.hpp"
#include "common/process/hotspot/jvm_process.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "common/process/threads/thread_dump.hpp"
#include "common/process/threads/virtual_threads.hpp"
#include "format/wire/layout.hpp"
#include "tools/cli/input.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/thread_report.hpp"
#include "tools/cli/time_option.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

constexpr model::Nanos kNearEnough = 10 * model::kSecond;

// The native frames of a JVM are nearly all libc's and its own, whose lines tell a user nothing.
std::vector<ThreadReport::Frame> NameFrames(const threads::DumpedThread& thread, bool is_jvm) {
  std::vector<ThreadReport::Frame> frames;
  for (const symbols::NativeFrame& frame : thread.native.frames) {
    if (frame.source) {
      frames.push_back({frame.source->function, frame.source->line});
    } else if (!frame.module) {
      frames.push_back({fmt::format("{:#x}", frame.address)});
    } else if (is_jvm) {
      frames.push_back({frame.module->NameFunction(frame.address)});
    } else {
      for (const symbols::SourceFrame& source : frame.module->Resolve(frame.address))
        frames.push_back({source.function, source.line});
    }
  }
  for (const hotspot::JavaFrame& frame : thread.java.frames) {
    frames.push_back({frame.method->holder + '.' + frame.method->name, frame.line});
  }
  return frames;
}

// The JVM's own symbols take a tenth of a dump's time to load, so another thread does that
// meanwhile.
void LoadNamesOfJvm(pid_t pid) {
  const symbols::TargetFiles files(pid);
  const std::vector<symbols::Mapping> mappings = symbols::ReadMappings(files);
  for (const symbols::Mapping& code : mappings) {
    if (!code.is_executable || !code.path.ends_with(hotspot::kJvmLibrary)) continue;
    if (const auto module = symbols::ModuleStore::Shared().OpenMapped(files, code, mappings))
      module->NameFunction(0);
  }
}

ThreadReport ReadLiveThreads(pid_t pid, bool with_virtual) {
  const std::vector<uint32_t> process = ProcessStatus::Read(pid).Numbers("Tgid");
  if (!process.empty() && !std::cmp_equal(process[0], pid)) {
    throw Error(fmt::format("{} is a thread; give the id of its process, {}", pid, process[0]));
  }
  const auto stat = ProcessStat::Read(pid);
  ThreadReport report{static_cast<uint32_t>(pid), stat ? ReadUsefulName(pid, stat->name()) : "",
                      model::Now()};
  const std::future<void> names = std::async(std::launch::async, LoadNamesOfJvm, pid);
  threads::ThreadDump dump = threads::DumpThreads(
      symbols::ModuleStore::Shared(), symbols::TargetFiles(pid), wire::IsNameOfAgentThread);
  if (dump.threads.empty()) {
    throw Error(fmt::format("there is no process {}; `ps` shows the ids", pid));
  }
  if (with_virtual)
    threads::AddParkedVirtualThreads(symbols::ModuleStore::Shared(), symbols::TargetFiles(pid),
                                     dump);
  for (const std::string& notice : dump.notices) Tell(notice);
  names.wait();
  const bool is_jvm = std::ranges::any_of(dump.threads, &threads::DumpedThread::java_id);
  for (const threads::DumpedThread& thread : dump.threads) {
    report.threads.push_back(
        {thread.name(), static_cast<uint64_t>(thread.inner_id), thread.is_virtual, thread.state,
         thread.waiting_for, thread.owner, static_cast<uint64_t>(thread.owner_id), thread.deadlock,
         NameFrames(thread, is_jvm), thread.java.truncated || thread.native.truncated});
  }
  return report;
}

class Threads final : public Verb {
 public:
  void Declare(Options options) override {
    options.Add({"SOURCE", "", "The ids of processes, recorded or not; or a .tfin or .jfr file"},
                words_);
    targets_.DeclareSelectors(options);
    options.Add({"--at", "TIME", "In a file, the threads at this time, and not at its end"},
                [this](const std::string& text) { at_ = ParseTime(text); });
    options.Add({"--pid", "PID", "In a file of several processes, this one"},
                [this](const std::string& text) { pid_ = ParsePid(text); });
    options.AddFlag("--virtual", "Of a live JVM, also the virtual threads that are not mounted",
                    virtual_);
    options.AddFlag("--json", "Print one JSON object, on a line, for each process", json_);
    options.SetExamples(
        "  tailfin threads 4242                    even if it is stopped or hangs\n"
        "  tailfin threads incident.tfin --at 14:30");
  }

  int Run() override {
    const bool is_process = words_.size() != 1 || IsNumber(words_[0]) || targets_.has_selector();
    if (is_process) targets_.AddPids(words_);
    targets_.Check(!is_process);
    source_ = is_process ? targets_.Format() : words_[0];
    if (is_process && (at_ || pid_ != 0)) {
      throw Error(fmt::format("--at and --pid are for a file; `tailfin dump {} -o FILE` makes one",
                              source_),
                  ExitStatus::kUsage);
    }
    if (!is_process && virtual_) {
      throw Error("--virtual reads a JVM's heap, so give the id of a process", ExitStatus::kUsage);
    }
    if (is_process) {
      return targets_.ForEach(targets_.ListRunning(),
                              [&](pid_t pid) { Print(ReadLiveThreads(pid, virtual_)); });
    }
    Print(ReadFile());
    return input_.status();
  }

 private:
  void Print(const ThreadReport& report) {
    if (std::exchange(has_printed_, true) && !json_) fmt::print("\n");
    json_ ? PrintAsJson(report) : PrintAsText(report);
  }

  ThreadReport ReadFile() {
    analysis::ThreadStates states(at_);
    input_.Read({source_}, states);
    std::map<uint32_t, ThreadReport> found = states.MakeReports();
    if (found.empty()) {
      throw Error(fmt::format(
          "{} has no thread dump, and no sample of a thread{}; `tailfin summary` shows what it has",
          source_, at_ ? " near that time" : ""));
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
    if (at_ && (report.time < *at_ - kNearEnough || report.time - kNearEnough > *at_)) {
      Tell(fmt::format("the recording has nothing of {}; this is the nearest", FormatTime(*at_)));
    }
    if (report.is_from_samples) Tell("these stacks come from the samples nearest to that moment");
    return std::move(report);
  }

  std::vector<std::string> words_;
  Targets targets_;
  std::string source_;
  bool has_printed_ = false;
  std::optional<model::Nanos> at_;
  pid_t pid_ = 0;
  bool virtual_ = false;
  bool json_ = false;
  Input input_;
};

const Registration<Threads> kThreads(
    {"threads", Group::kRecording, 55,
     "Show each thread's state, stack and lock, and any deadlock"});

}  // namespace
}  // namespace tailfin::cli
