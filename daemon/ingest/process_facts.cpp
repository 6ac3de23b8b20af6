#include "daemon/ingest/process_facts.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/wait.h>

#include <bit>
#include <cstring>

#include "common/process/procfs.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;

// The numbers of proc(5).
constexpr size_t kUserTime = 14, kSystemTime = 15, kResidentPages = 24, kExitCode = 52;

// struct pidfd_info of Linux 6.15, which keeps a process's status after it has been reaped.
struct PidfdInfo {
  static constexpr uint64_t kExit = 1 << 3;
  uint64_t mask = kExit;
  uint64_t cgroup = 0;
  uint32_t ids[11] = {};
  int32_t exit_code = 0;
};
static_assert(sizeof(PidfdInfo) == 64);

uint64_t NumberAfter(const std::string& text, std::string_view key) {
  const size_t at = text.find(key);
  return at == std::string::npos ? 0 : strtoull(&text[at + key.size()], nullptr, 10);
}

}  // namespace

std::optional<int> FindWaitStatus(pid_t pid, const Descriptor& pidfd) {
  // A zombie's status is in /proc, and the pidfd vouches that the pid has not been reused since.
  const auto stat = ProcessStat::Read(pid);
  if (stat && stat->state() == 'Z' &&
      (syscall(SYS_pidfd_send_signal, pidfd.get(), 0, nullptr, 0) == 0 || errno == EPERM)) {
    return static_cast<int>(stat->Field(kExitCode));
  }
  PidfdInfo info;
  if (ioctl(pidfd.get(), _IOWR(0xFF, 11, PidfdInfo), &info) != 0 ||
      (info.mask & PidfdInfo::kExit) == 0) {
    return std::nullopt;
  }
  return info.exit_code;
}

ProcessFacts::ProcessFacts(symbols::TargetFiles files, std::shared_ptr<const Descriptor> pidfd,
                           std::shared_ptr<const SharedMemory> memory)
    : files_(std::move(files)), pidfd_(std::move(pidfd)), memory_(std::move(memory)) {
  WatchMemory();
}

void ProcessFacts::WatchMemory() {
  // Never destroyed, since streams may still end as the daemon exits.
  static const auto& mounts = *new std::string(ReadWholeFile("/proc/self/mountinfo").value_or(""));
  memory_watch_.Look(pid_, ReadCgroups(pid_), mounts);
}

void ProcessFacts::Receive(std::string_view word, std::string_view argument, const Descriptor&) {
  if (word != "lost") return;
  const std::lock_guard lock(mutex_);
  cause_of_loss_ = argument.substr(0, 200);
}

void ProcessFacts::AddLoss(ChunkSeries& series) {
  std::unique_lock lock(mutex_);
  const std::string cause = std::exchange(cause_of_loss_, {});
  lock.unlock();
  const model::Nanos now = model::Now();
  if (!cause.empty()) series.chunk().AddLoss({{now, now}, cause});
}

void ProcessFacts::Contribute(ChunkSeries& series, Moment moment) {
  AddLoss(series);
  if (!is_on_) {
    last_ = {};
  } else if (moment == Moment::kEnd) {
    AddEnd(series);
  } else if (moment < Moment::kSeal &&
             std::abs(model::Now() - last_.time) >= 950 * model::kMillisecond) {
    AddUsage(series);
  }
}

void ProcessFacts::AddUsage(ChunkSeries& series) {
  static const model::EventType type{
      .name = "tailfin.ProcessUsage",
      .label = "Process Usage",
      .fields = {
          {"cpuUser", FieldKind::kFloat, Unit::kFraction, false, "User CPU, of one core"},
          {"cpuSystem", FieldKind::kFloat, Unit::kFraction, false, "System CPU, of one core"},
          {"resident", FieldKind::kLong, Unit::kBytes, false, "Resident Memory"},
          {"threads", FieldKind::kInt, Unit::kNone, false, "Threads"},
          {"read", FieldKind::kLong, Unit::kBytes, false, "Read Since the Last Event"},
          {"written", FieldKind::kLong, Unit::kBytes, false, "Written Since the Last Event"}}};
  const auto stat = ProcessStat::Read(pid_);
  const std::string io = ReadWholeFile(fmt::format("/proc/{}/io", pid_)).value_or("");
  if (!stat || !*pidfd_ || IsReadable(*pidfd_)) return;
  WatchMemory();
  const bool has_io = !io.empty() && files_.MayInspect();
  const Totals now{model::Now(), stat->Field(kUserTime), stat->Field(kSystemTime),
                   has_io ? NumberAfter(io, "rchar:") : last_.read,
                   has_io ? NumberAfter(io, "wchar:") : last_.written};
  const Totals before = std::exchange(last_, now);
  if (before.time == 0 || now.time <= before.time) return;
  const double ticks = static_cast<double>(now.time - before.time) / 1e9 * sysconf(_SC_CLK_TCK);
  const auto share = [&](uint64_t used) {
    return std::bit_cast<uint64_t>(double{static_cast<float>(static_cast<double>(used) / ticks)});
  };
  OpenChunk& chunk = series.chunk();
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(now.time), 0, model::kNone, model::kNone,
               share(now.user - before.user), share(now.system - before.system),
               stat->Field(kResidentPages) * getpagesize(), stat->threads(), now.read - before.read,
               now.written - before.written});
}

void ProcessFacts::AddEnd(ChunkSeries& series) {
  static const model::EventType type{
      .name = "tailfin.ProcessEnd",
      .label = "Process End",
      .fields = {{"cause", FieldKind::kString, Unit::kNone, false, "exit, signal or unknown"},
                 {"status", FieldKind::kInt, Unit::kNone, false, "Exit Status or Signal Number"}}};
  if (*pidfd_ && !IsReadable(*pidfd_)) return;  // It lives on, as another program.
  const std::optional<int> status = *pidfd_ ? FindWaitStatus(pid_, *pidfd_) : std::nullopt;
  if (memory_) AddFatalSignal(series, status);
  const bool signalled = status && WIFSIGNALED(*status);
  const bool may_be_killed = !status || (signalled && WTERMSIG(*status) == SIGKILL);
  if (may_be_killed && memory_watch_.HasRunOut()) AddOutOfMemoryKill(series);
  const int64_t number = !status ? -1 : signalled ? WTERMSIG(*status) : WEXITSTATUS(*status);
  OpenChunk& chunk = series.chunk();
  const uint32_t cause = chunk.AddString(!status ? "unknown" : signalled ? "signal" : "exit");
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone, cause,
               static_cast<uint64_t>(number)});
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

void WriteFatalSignal(const NotedSignal& signal, model::Id thread, model::Id stack,
                      OpenChunk& chunk) {
  static const model::EventType type{
      .name = "tailfin.FatalSignal",
      .label = "Fatal Signal",
      .has_stack = true,
      .thread_field = "eventThread",
      .fields = {{"signal", FieldKind::kInt, Unit::kNone, false, "Signal Number"},
                 {"name", FieldKind::kString, Unit::kNone, false, "Signal Name"},
                 {"code", FieldKind::kInt, Unit::kNone, false, "si_code"},
                 {"address", FieldKind::kLong, Unit::kNone, true, "Faulting Address"}}};
  const char* const name = sigabbrev_np(signal.signal);
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(signal.time), 0, thread, stack,
               static_cast<uint64_t>(signal.signal),
               chunk.AddString(fmt::format("SIG{}", name != nullptr ? name : "?")),
               static_cast<uint64_t>(signal.code), signal.address});
}

void ProcessFacts::AddFatalSignal(ChunkSeries& series, std::optional<int> status) {
  const wire::Fault& fault = memory_->header().fault;
  const wire::Fault::State state = fault.state;
  const model::Nanos time = fault.time;
  const NotedSignal signal{state == wire::Fault::kFatal, fault.signal, fault.code, fault.address,
                           std::clamp<model::Nanos>(time, 0, model::Now())};
  if ((!signal.is_fatal && state != wire::Fault::kInHandler) || !signal.HasEndedProcess(status))
    return;
  Resolver& resolver = series.decoder().resolver();
  const model::Id thread = resolver.Resolve(wire::Artifact::kThread, fault.thread);
  const model::Id stack = resolver.Resolve(wire::Artifact::kStack, fault.stack);
  WriteFatalSignal(signal, thread, stack, series.chunk());
}

}  // namespace tailfin::daemon
