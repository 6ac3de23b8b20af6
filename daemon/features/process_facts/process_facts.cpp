#include "daemon/features/process_facts/process_facts.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <atomic>
#include <mutex>

#include "common/process/memory_watch.hpp"
#include "common/process/procfs.hpp"
#include "common/process/program_name.hpp"
#include "common/process/wait_status.hpp"
#include "common/settings/settings.hpp"
#include "daemon/features/process_facts/machine_log.hpp"
#include "daemon/features/process_facts/usage_log.hpp"
#include "daemon/ingest/chunk_series.hpp"
#include "daemon/ingest/fatal_signal.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;

// An idle process gets a chunk only once in this many periods of rotation, and one that does not
// run at all more seldom still.
constexpr int kIdleRotations = 4, kRestingRotations = 20;

const std::string& Mounts() {
  // Never destroyed, since streams may still end as the daemon exits.
  static const auto& mounts = *new std::string(ReadWholeFile("/proc/self/mountinfo").value_or(""));
  return mounts;
}

class ProcessFacts final : public Contributor {
 public:
  explicit ProcessFacts(const StreamContext& context)
      : repository_(context.repository),
        files_(context.files),
        pidfd_(context.pidfd),
        memory_(context.memory) {
    WatchMemory();
    machine_.Start(cgroups_, Mounts());
  }

  void Contribute(ChunkSeries& series, Phase phase) override;
  void Configure(const settings::Settings* settings) override {
    is_on_ = settings != nullptr;
    wants_arguments_ = settings != nullptr && settings->arguments;
  }

  void PollAtRest(model::Nanos now) override {
    still_until_ = now;
    const std::lock_guard lock(memory_mutex_);
    memory_watch_.Look(pid_, cgroups_, Mounts());
  }

 private:
  void WatchMemory();
  void AddArguments(ChunkSeries& series);
  void AddEnd(ChunkSeries& series);
  void AddOutOfMemoryKill(ChunkSeries& series) const;
  void AddFatalSignal(ChunkSeries& series, std::optional<int> status);

  Repository& repository_;
  const symbols::TargetFiles files_;
  const pid_t pid_ = files_.pid();
  // As recording began. It is 0 if the process had gone by then.
  const pid_t parent_ = ProcessStat::Read(pid_).value_or(ProcessStat()).parent();
  const std::shared_ptr<const Descriptor> pidfd_;
  const std::shared_ptr<const SharedMemory> memory_;  // Null without an agent.
  std::atomic<bool> is_on_{true};                     // Stored by Configure, loaded by Contribute.
  std::atomic<bool> wants_arguments_{false};          // Likewise.
  std::string arguments_;                             // As they were last written.
  uint64_t chunk_of_arguments_ = UINT64_MAX;
  UsageLog usage_{files_, *pidfd_, memory_ != nullptr};
  std::atomic<model::Nanos> still_until_{0};  // Stored by PollAtRest, loaded by Contribute.
  // PollAtRest reads `cgroups_`, and uses the watch, under this.
  std::mutex memory_mutex_;
  MemoryWatch memory_watch_;
  MachineLog machine_;
  bool has_lasted_ = false;  // Until a routine pass.
  std::string cgroups_;
  unsigned idle_looks_ = 0;
};

void ProcessFacts::WatchMemory() {
  const std::lock_guard lock(memory_mutex_);
  // A process is seldom moved to another group, and an idle one is not about to run out of memory.
  if (!usage_.is_idle() || ++idle_looks_ % 8 == 0) cgroups_ = ReadCgroups(pid_);
  memory_watch_.Look(pid_, cgroups_, Mounts());
}

void ProcessFacts::Contribute(ChunkSeries& series, Phase phase) {
  const model::Nanos now = model::Now();
  const bool is_routine = phase == Phase::kRoutine || phase == Phase::kWaiting;
  const model::Nanos still_until = still_until_;
  if (is_on_) usage_.AddRest(still_until);
  if (!is_on_) {
    usage_.Pause();
  } else if (!EndsStream(phase) && phase != Phase::kSeal && usage_.IsDue(now) && *pidfd_ &&
             !IsReadable(*pidfd_)) {
    usage_.Measure(now);
    WatchMemory();
    if (!usage_.is_idle()) machine_.Write(cgroups_, Mounts(), false, series.chunk());
    has_lasted_ = true;
  }
  // A reader gets the last stretch too, which for an idle process is all its time.
  if (is_on_ && has_lasted_ && (phase == Phase::kFlush || EndsStream(phase)) &&
      wire::SteadyNow() - machine_.last_reading() > model::kSecond / 5) {
    machine_.Write(cgroups_, Mounts(), true, series.chunk());
  }
  const int rotations =
      now - still_until < 3 * model::kSecond / 2 ? kRestingRotations : kIdleRotations;
  if (!usage_.empty() &&
      (!is_routine || usage_.WantsWriting(now, rotations * repository_.limits().rotate))) {
    usage_.MoveTo(series.chunk(), parent_);
  }
  if (wants_arguments_ && phase != Phase::kSeal && phase != Phase::kWaiting) AddArguments(series);
  if (is_on_ && phase == Phase::kEnd) AddEnd(series);
}

// A server's title tells what it is doing, so each change is written, and each chunk has the last.
void ProcessFacts::AddArguments(ChunkSeries& series) {
  static const model::EventType type{
      .name = "tailfin.ProcessArguments",
      .label = "Process Arguments",
      .fields = {{"arguments", FieldKind::kString, Unit::kNone, false, "Command Line or Title"}}};
  std::string now = fmt::format("{}", fmt::join(ReadCommandLine(pid_), " "));
  now.erase(now.find_last_not_of(' ') + 1);
  if (now.empty() || !*pidfd_ || IsReadable(*pidfd_)) now = arguments_;
  const bool is_missing = series.has_chunk() && chunk_of_arguments_ != series.generation();
  if (now.empty() || (now == arguments_ && !is_missing)) return;
  arguments_ = std::move(now);
  chunk_of_arguments_ = series.generation();
  OpenChunk& chunk = series.chunk();
  const uint32_t text = chunk.AddString(arguments_);
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone, text});
}

void ProcessFacts::AddEnd(ChunkSeries& series) {
  static const model::EventType type{
      .name = "tailfin.ProcessEnd",
      .label = "Process End",
      .fields = {{"cause", FieldKind::kString, Unit::kNone, false, "exit, signal or unknown"},
                 {"status", FieldKind::kInt, Unit::kNone, false, "Exit Status or Signal Number"},
                 {"parent", FieldKind::kInt, Unit::kNone, false, "Pid of the Parent, or 0"}}};
  if (*pidfd_ && !IsReadable(*pidfd_)) return;  // It lives on, as another program.
  const std::lock_guard lock(memory_mutex_);
  const std::optional<int> status = *pidfd_ ? FindWaitStatus(pid_, *pidfd_) : std::nullopt;
  if (memory_) AddFatalSignal(series, status);
  const bool signalled = status && WIFSIGNALED(*status);
  const bool may_be_killed = !status || (signalled && WTERMSIG(*status) == SIGKILL);
  const bool is_killed_for_memory = may_be_killed && memory_watch_.HasRunOut();
  if (is_killed_for_memory) AddOutOfMemoryKill(series);
  const std::string ending = is_killed_for_memory ? "killed for want of memory"
                             : memory_ && HasDiedOutOfMemory(memory_->header(), status)
                                 ? std::string(kRanOutOfMemory)
                             : signalled ? DescribeDeathBy(WTERMSIG(*status))
                                         : "";
  if (!ending.empty()) repository_.SetEnding(series.chunk().process().stream, ending);
  const int64_t number = !status ? -1 : signalled ? WTERMSIG(*status) : WEXITSTATUS(*status);
  OpenChunk& chunk = series.chunk();
  const uint32_t cause = chunk.AddString(!status ? "unknown" : signalled ? "signal" : "exit");
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone, cause,
               static_cast<uint64_t>(number), static_cast<uint64_t>(parent_)});
}

void ProcessFacts::AddOutOfMemoryKill(ChunkSeries& series) const {
  static const model::EventType type{
      .name = std::string(kOutOfMemoryEventName),
      .label = "Killed for Want of Memory",
      .fields = {{"cgroup", FieldKind::kString, Unit::kNone, false, "Control Group"},
                 {"limit", FieldKind::kLong, Unit::kBytes, false, "Memory Limit, or 0"}}};
  OpenChunk& chunk = series.chunk();
  const uint32_t cgroup = chunk.AddString(memory_watch_.cgroup());
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone, cgroup,
               memory_watch_.limit()});
}

void ProcessFacts::AddFatalSignal(ChunkSeries& series, std::optional<int> status) {
  const wire::Fault& fault = memory_->header().fault;
  const wire::Fault::State state = fault.state;
  const model::Nanos time = fault.time;
  const NotedSignal signal{state == wire::Fault::kFatal,
                           fault.signal,
                           fault.code,
                           fault.address,
                           std::clamp<model::Nanos>(time, 0, model::Now()),
                           DescribeAbort(memory_->header().abort_message)};
  if ((!signal.is_fatal && state != wire::Fault::kInHandler) || !signal.HasEndedProcess(status))
    return;
  Resolver& resolver = series.resolver();
  const model::Id thread = resolver.Resolve(wire::Artifact::kThread, fault.thread);
  const model::Id stack = resolver.Resolve(wire::Artifact::kStack, fault.stack);
  WriteFatalSignal(signal, thread, stack, series.chunk());
}

}  // namespace

std::shared_ptr<Contributor> MakeProcessFacts(const StreamContext& context) {
  return std::make_shared<ProcessFacts>(context);
}

}  // namespace tailfin::daemon
