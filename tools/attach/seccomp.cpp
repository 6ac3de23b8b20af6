#include "tools/attach/seccomp.hpp"

#include <fmt/core.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <vector>

#include "common/process/cgroup.hpp"
#include "common/process/procfs.hpp"
#include "common/process/sandbox/call_trial.hpp"
#include "common/process/sandbox/seccomp.hpp"
#include "tools/attach/hotspot.hpp"
#include "tools/attach/hotspot_process.hpp"
#include "tools/attach/traced_thread.hpp"

namespace tailfin::attach {
namespace {

using namespace std::chrono_literals;
using Filter = std::vector<sock_filter>;

constexpr size_t kUncounted = sandbox::kUncountedFilters;

size_t CountFilters(pid_t thread) { return ProcessStatus::Read(thread).CountFilters(); }

struct FilteredThreads {
  bool has_strict = false;
  size_t fewest = SIZE_MAX;  // Filters of one thread.
  size_t most = 0;
  // Reading a thread's filters stops it for a moment, so one stands for all that have its count of
  // filters and, apart from numbers, its name. A program that gives some threads a sandbox of their
  // own names them after their role.
  std::map<std::pair<size_t, std::string>, pid_t> by_role;
};

FilteredThreads FindFilteredThreads(pid_t pid) {
  FilteredThreads found;
  for (const pid_t thread : ListNumbers(fmt::format("/proc/{}/task", pid))) {
    const ProcessStatus status = ProcessStatus::Read(thread);
    const std::string mode = status.Field("Seccomp");
    if (mode.empty() || status.Field("State").starts_with('Z')) continue;
    found.has_strict |= mode == "1";
    const size_t count = status.CountFilters();
    found.fewest = std::min(found.fewest, count);
    found.most = std::max(found.most, count);
    if (mode != "2") continue;
    std::string role = ReadWholeFile(fmt::format("/proc/{}/comm", thread)).value_or("");
    std::erase_if(role, [](unsigned char letter) { return isdigit(letter) != 0; });
    found.by_role.try_emplace({count, role}, thread);
  }
  return found;
}

// The kernel shows filters only to a tracer that has CAP_SYS_ADMIN and no filter of its own.
bool MayReadFilters() {
  constexpr int kSysAdmin = 21;
  const uint64_t capabilities = strtoull(StatusField(getpid(), "CapEff").c_str(), nullptr, 16);
  return (capabilities >> kSysAdmin & 1) != 0 && CountFilters(getpid()) == 0;
}

// Nothing unless all can be read.
std::optional<std::vector<Filter>> ReadFilters(pid_t pid, const FilteredThreads& threads) {
  if (!MayReadFilters()) return std::nullopt;
  std::vector<Filter> filters;
  bool has_all = true;
  const auto read = [&](pid_t id, size_t count) {
    const TracedThread thread(pid, id, std::chrono::steady_clock::now() + 2s);
    for (size_t index = 0; index < count; ++index) {
      Filter filter(BPF_MAXINSNS);
      const long size = ptrace(PTRACE_SECCOMP_GET_FILTER, id, index, filter.data());
      if (size < 0 && errno == ENOENT && index != 0 && count == kUncounted) break;
      if (size <= 0)
        return StatusField(id, "State").empty();  // A thread that has ended is no risk.
      filter.resize(size);
      filters.push_back(std::move(filter));
    }
    return true;
  };
  try {
    RunAsTracer([&] {
      for (const auto& [role, id] : threads.by_role) has_all = has_all && read(id, role.first);
    });
  } catch (const PtraceDenied&) {
    return std::nullopt;
  }
  return has_all && !filters.empty() ? std::optional(std::move(filters)) : std::nullopt;
}

// The same result as sandbox::TryCalls gives.
int FindPunishedCall(const std::vector<Filter>& filters, std::span<const int> further_calls) {
  const auto is_punished = [&](int call) {
    return std::ranges::any_of(
        filters, [&](const Filter& filter) { return sandbox::MayPunish(filter, call); });
  };
  for (const auto calls : {std::span<const int>(sandbox::kAgentCalls), further_calls}) {
    if (const auto found = std::ranges::find_if(calls, is_punished); found != calls.end())
      return *found;
  }
  return is_punished(SYS_perf_event_open) ? SYS_perf_event_open : sandbox::kNonePunished;
}

// The process itself, its parent, and so on. One that was put into a container has no parent there,
// and has been given the filters of the container's first process.
std::vector<pid_t> ListAncestry(pid_t pid) {
  std::vector<pid_t> line;
  for (auto stat = ProcessStat::Read(pid); stat; stat = ProcessStat::Read(pid)) {
    line.push_back(std::exchange(pid, stat->parent()));
  }
  line.push_back(1);
  return line;
}

// Whether all of the filters come from an ancestor that we share with the process.
bool HasInheritedOurFilters(pid_t pid, size_t count) {
  const std::vector<pid_t> ours = ListAncestry(getpid());
  return CountFilters(*std::ranges::find_first_of(ours, ListAncestry(pid))) == count;
}

// The trial needs the JVM's attach listener, and a filter could kill it as that starts. So it must
// run already, unless the filter is a container runtime's: those only make calls fail.
bool MayTryCallsIn(pid_t jvm) {
  return JvmProcess(jvm).HoldsAttachSocket() || !FindContainerId(ReadCgroups(jvm)).empty();
}

SandboxCheck Conclude(size_t count, int punished_call) {
  SandboxCheck check;
  if (!sandbox::AllowsAgent(punished_call)) check.hazard = DescribePunishment(punished_call);
  check.options =
      fmt::format("--checked-filters {} --checked-perf-filters {} ", check.hazard ? 0 : count,
                  punished_call == sandbox::kNonePunished ? count : 0);
  return check;
}

SandboxCheck Refuse(std::string hazard) {
  SandboxCheck check = Conclude(0, sandbox::kNonePunished);
  check.hazard = std::move(hazard);
  return check;
}

}  // namespace

std::string DescribePunishment(int call) {
  if (call == sandbox::kTrialImpossible) {
    return "its seccomp filter might kill it, and allows no trial of the agent's system calls";
  }
  return fmt::format("its seccomp filter could kill it for system call {}", call);
}

SandboxCheck CheckSandbox(pid_t pid) {
  const FilteredThreads threads = FindFilteredThreads(pid);
  const size_t count = threads.most;
  if (threads.has_strict) return Refuse("it is in seccomp's strict mode");
  if (threads.by_role.empty()) return Conclude(0, sandbox::kNonePunished);
  const bool is_jvm = IsJvm(pid);
  const auto further_calls = is_jvm ? sandbox::kJvmAttachCalls : std::span<const int>();
  if (const auto filters = ReadFilters(pid, threads)) {
    return Conclude(count, FindPunishedCall(*filters, further_calls));
  }
  const bool has_our_count =
      count != kUncounted && threads.fewest == count && count == CountFilters(getpid());
  if (has_our_count && HasInheritedOurFilters(pid, count)) {
    return Conclude(count, sandbox::TryCalls(further_calls));
  }

  // From here on the filters are not known for sure, and perf_event_open is the call that they
  // are most likely to punish: systemd's @system-service has every call of the agent's but that.
  if (threads.fewest == count && is_jvm && MayTryCallsIn(pid)) {
    SandboxCheck check = Conclude(count, SYS_perf_event_open);
    check.needs_trial = true;
    return check;
  }
  if (has_our_count) {  // Most likely one launcher has set up both.
    const int punished = sandbox::TryCalls(further_calls);
    return Conclude(count, sandbox::AllowsAgent(punished) ? SYS_perf_event_open : punished);
  }
  if (count == kUncounted && CountFilters(getpid()) != 0)
    return Refuse(std::string(sandbox::kWhyUncounted));
  return Refuse("its seccomp filter might kill it, and only root can read the filter");
}

std::string CheckOwnSandbox() {
  const size_t count = CountFilters(gettid());
  if (count == kUncounted) return Refuse("").options;
  return Conclude(count, count == 0 ? sandbox::kNonePunished : sandbox::TryCalls()).options;
}

}  // namespace tailfin::attach
