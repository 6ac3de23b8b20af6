#include "daemon/features/triggers/inspector.hpp"

#include <fmt/core.h>

#include <map>

#include "common/process/process_threads.hpp"
#include "common/process/procfs.hpp"
#include "common/process/symbols/process_unwinder.hpp"
#include "daemon/ingest/native_frames.hpp"
#include "daemon/runtime/worker_pool.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/link.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;

// A trigger with no cooldown must not queue work without bound.
constexpr size_t kMostAtOnce = 16;
// Findings pile up behind one that hangs.
constexpr size_t kMostWaiting = 1 << 16;

constexpr model::Nanos kAwaitsDrain = 1;  // A deadline that has passed.

struct SeenThread {
  pid_t os_id;
  std::string name;
  std::string state;
  symbols::NativeStack stack;
};

struct Region {
  uint64_t size = 0;
  uint64_t resident = 0;
  uint64_t swapped = 0;
};

std::string StateName(char state) {
  switch (state) {
    case 'R':
      return "running";
    case 'D':
      return "waiting for a device";
    case 'T':
    case 't':
      return "stopped";
    default:
      return "sleeping";
  }
}

std::vector<SeenThread> LookAtThreads(const symbols::TargetFiles& files, pid_t only) {
  const pid_t pid = files.pid();
  std::vector<SeenThread> threads;
  symbols::ProcessUnwinder unwinder(symbols::ModuleStore::Shared(), files);
  const ProcessThreads process(pid);
  for (const pid_t id : process.List()) {
    const pid_t inner_id = process.InnerId(id);
    const auto stat = only == 0 || inner_id == only ? ProcessStat::Read(pid, id) : std::nullopt;
    if (!stat || (id != pid && wire::IsNameOfAgentThread(stat->name()))) continue;
    threads.push_back({inner_id, stat->name(), StateName(stat->state()),
                       unwinder.UnwindBlocked(id).value_or(symbols::NativeStack())});
  }
  return threads;
}

void AddThread(ChunkSeries& series, model::Nanos time, const SeenThread& thread) {
  static const model::EventType type{
      std::string(wire::kThreadStateEventName), "Thread State", false, true, "eventThread",
      {{"state", FieldKind::kString}}};
  OpenChunk& chunk = series.chunk();
  model::Stack stack{{}, thread.stack.truncated};
  AppendNativeFrames(thread.stack, chunk, stack);
  const model::Id stack_id = chunk.AddStack(std::move(stack));
  const wire::TraceId known = series.definitions().FindThread(thread.os_id);
  const model::Id thread_id =
      known != 0
          ? series.resolver().Resolve(wire::Artifact::kThread, known)
          : chunk.constants().threads.Add({0, static_cast<uint64_t>(thread.os_id), thread.name});
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(time), 0, thread_id, stack_id, chunk.AddString(thread.state)});
}

// The mappings of one file count together, and so do all that have no name.
std::map<std::string, Region> LookAtMemory(const symbols::TargetFiles& files) {
  std::map<std::string, Region> regions;
  const std::string smaps = ReadWholeFile(fmt::format("/proc/{}/smaps", files.pid())).value_or("");
  if (!files.MayInspect()) return regions;
  Region* region = nullptr;
  for (std::string_view rest = smaps; !rest.empty(); rest = SplitAt('\n', rest).second) {
    const std::string_view line = SplitAt('\n', rest).first;
    const auto [key, value] = SplitAt(' ', line);
    if (!key.ends_with(':')) {
      const size_t name = line.find_first_of("/[");
      region =
          &regions[name == std::string_view::npos ? "[anonymous]" : std::string(line.substr(name))];
    } else if (region != nullptr) {
      const uint64_t bytes = strtoull(std::string(value).c_str(), nullptr, 10) << 10;
      if (key == "Size:") region->size += bytes;
      if (key == "Rss:") region->resident += bytes;
      if (key == "Swap:") region->swapped += bytes;
    }
  }
  return regions;
}

void AddRegion(OpenChunk& chunk, model::Nanos time, const std::string& name, const Region& region) {
  static const model::EventType type{.name = "tailfin.MemoryRegion",
                                     .label = "Memory Region",
                                     .fields = {{"name", FieldKind::kString},
                                                {"size", FieldKind::kLong, Unit::kBytes},
                                                {"resident", FieldKind::kLong, Unit::kBytes},
                                                {"swapped", FieldKind::kLong, Unit::kBytes}}};
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(time), 0, model::kNone, model::kNone, chunk.AddString(name),
               region.size, region.resident, region.swapped});
}

}  // namespace

bool IsJvm(pid_t pid) {
  return std::ranges::any_of(symbols::ReadMappings(pid), [](const symbols::Mapping& mapping) {
    return mapping.path.ends_with("/libjvm.so");
  });
}

Inspector::Inspector(symbols::TargetFiles files, SendToAgent send_to_agent)
    : files_(std::move(files)), send_to_agent_(std::move(send_to_agent)) {}

void Inspector::NoteFiring(const std::string& condition, wire::TraceId thread) {
  static const model::EventType type{
      std::string(wire::kTriggerEventName), "Trigger", false, true, "eventThread",
      {{"condition", FieldKind::kString}}};
  std::promise<Finding> finding;
  finding.set_value([condition, thread, time = model::Now()](ChunkSeries& series) {
    const model::Id thread_id = series.resolver().Resolve(wire::Artifact::kThread, thread);
    OpenChunk& chunk = series.chunk();
    chunk.Table(chunk.AddType(type))
        .AddRow(
            {static_cast<uint64_t>(time), 0, thread_id, model::kNone, chunk.AddString(condition)});
  });
  const std::lock_guard lock(mutex_);
  if (findings_.size() < kMostWaiting) findings_.push_back(finding.get_future());
}

void Inspector::ListThreads(pid_t os_id, wire::TraceId thread) {
  Start([files = files_, os_id, thread, send = send_to_agent_]() -> Finding {
    const pid_t pid = files.pid();
    const model::Nanos time = model::Now();
    const bool is_virtual = thread != 0 && os_id == 0;
    // A stopped JVM cannot answer, and its native frames are better than none.
    const auto stat = ProcessStat::Read(pid);
    const bool is_asked = stat && !stat->IsStopped() && IsJvm(pid) &&
                          (is_virtual || send(Encode(wire::from_daemon::ListThreads{os_id})));
    if (is_asked || is_virtual) return nullptr;
    return [time, threads = LookAtThreads(files, os_id)](ChunkSeries& series) {
      for (const SeenThread& seen : threads) AddThread(series, time, seen);
    };
  });
}

void Inspector::ListHeap() {
  send_to_agent_(Encode(wire::from_daemon::ListHeap{}));
  Start([files = files_]() -> Finding {
    return [time = model::Now(), regions = LookAtMemory(files)](ChunkSeries& series) {
      for (const auto& [name, region] : regions) AddRegion(series.chunk(), time, name, region);
    };
  });
}

void Inspector::FindHolders() {
  constexpr model::Nanos kPatience = 25 * model::kSecond;
  const std::lock_guard lock(mutex_);
  if (holders_awaited_until_ != 0 || !send_to_agent_(Encode(wire::from_daemon::FindHolders{})))
    return;
  holders_awaited_until_ = wire::SteadyNow() + kPatience;
  are_holders_found_ = false;
}

void Inspector::NoteHoldersFound() {
  const std::lock_guard lock(mutex_);
  are_holders_found_ = true;
}

void Inspector::Start(std::function<Finding()> look) {
  const std::lock_guard lock(mutex_);
  const auto is_running = [](const std::future<Finding>& finding) {
    return finding.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  };
  if (static_cast<size_t>(std::ranges::count_if(findings_, is_running)) >= kMostAtOnce ||
      findings_.size() >= kMostWaiting)
    return;
  findings_.push_back(WorkerPool::ForProcessFiles().Submit(std::move(look)));
}

bool Inspector::IsBusy() const {
  const std::lock_guard lock(mutex_);
  return !findings_.empty() || holders_awaited_until_ != 0;
}

void Inspector::WriteFindings(ChunkSeries& series) {
  std::unique_lock lock(mutex_);
  // The answer may have come just after the last drain, so one more is waited for.
  if (holders_awaited_until_ != 0 && std::exchange(are_holders_found_, false)) {
    holders_awaited_until_ = kAwaitsDrain;
  } else if (holders_awaited_until_ != 0 && wire::SteadyNow() >= holders_awaited_until_) {
    if (std::exchange(holders_awaited_until_, 0) != kAwaitsDrain) {
      series.chunk().AddNotice(
          "the JVM has not found the holders within 25 s; a later dump has them once it has");
    }
  }
  while (!findings_.empty() &&
         findings_.front().wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    std::future<Finding> next = std::move(findings_.front());
    findings_.pop_front();
    if (const Finding finding = next.get()) finding(series);
  }
}

}  // namespace tailfin::daemon
