// Each check tries the real thing where that is harmless, and throws what stands in the way.
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>

#include <filesystem>

#include "common/base/text.hpp"
#include "common/process/cgroup.hpp"
#include "common/process/perf/perf_ring.hpp"
#include "common/process/perf/processor_sampling.hpp"
#include "common/process/procfs.hpp"
#include "common/retention/min_free.hpp"
#include "common/settings/units.hpp"
#include "format/export/json.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/link.hpp"
#include "tools/attach/delivery.hpp"
#include "tools/attach/hotspot.hpp"
#include "tools/attach/native_loader.hpp"
#include "tools/attach/seccomp.hpp"
#include "tools/attach/traced_thread.hpp"
#include "tools/cli/daemon_choice.hpp"
#include "tools/cli/kernel_needs.hpp"
#include "tools/cli/recorder_home.hpp"
#include "tools/cli/recording_options.hpp"
#include "tools/cli/targets.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kLibrary = "lib/libtailfin.so";

std::string KernelSetting(const std::string& path, const std::string& if_absent) {
  return std::string(Trim(ReadWholeFile(path).value_or(if_absent)));
}

std::string CheckInstall() {
  for (const std::string& path : {InstalledPath(kLibrary), InstalledPath("bin/tailfind")}) {
    if (access(path.c_str(), R_OK) != 0) throw Error(path + " cannot be read; install again");
  }
  return fmt::format("version {} in {}", TAILFIN_VERSION, InstalledPath(""));
}

bool UsesHostWideDaemon() {
  std::error_code absent;
  if (wire::IsHomeChosen()) return fs::equivalent(Home(), wire::kSystemHome, absent);
  const std::optional<DaemonClient> daemon = DaemonClient::Connect();
  return daemon && fs::equivalent(daemon->home(), wire::kSystemHome, absent);
}

std::string CheckHome() {
  if (UsesHostWideDaemon()) return "none is needed beside the host-wide daemon";
  fs::path existing = Home();
  for (std::error_code ignored; !fs::exists(existing, ignored);) existing = existing.parent_path();
  if (!fs::is_directory(existing) || access(existing.c_str(), W_OK | X_OK) != 0) {
    throw Error(fmt::format("{} is no folder that this user can write to; name one in TAILFIN_HOME",
                            existing.string()));
  }
  return fmt::format("{}, with {} free", Home(), FormatBytes(fs::space(existing).available));
}

void CheckRoom(const control::Status& status) {
  std::error_code is_private;  // As the host-wide daemon's folder is.
  const fs::space_info disk = fs::space(status.repository(), is_private);
  const control::Retention& limits = status.retention();
  const uint64_t min_free = limits.has_min_free() ? limits.min_free() : UsualMinFree(disk.capacity);
  if (is_private || disk.capacity == 0 || disk.available >= min_free) return;
  throw Error(fmt::format(
      "the disk of {} counts as full, with {} free; free some space or lower --min-free from {}",
      status.repository(), FormatBytes(disk.available), FormatBytes(min_free)));
}

std::string CheckDaemon() {
  std::optional<DaemonClient> daemon = DaemonClient::Connect();
  if (!daemon) return "none runs; the first command that needs one starts it";
  const control::Status status = daemon->Status();
  if (daemon->daemon_pid() == 0) {
    throw Error(
        "it runs outside this pid namespace, where processes have other ids; run tailfin there");
  }
  CheckRoom(status);
  return fmt::format("process {} answers{}", daemon->daemon_pid(),
                     status.is_host_wide() ? ", for every user of the host" : "");
}

std::string CheckAttaching() {
  // Where the call is allowed at all, it fails because we do not trace that process.
  if (ptrace(PTRACE_PEEKDATA, getpid(), nullptr, nullptr) == -1 && errno != ESRCH) {
    throw Error("ptrace is denied; allow it (for Docker, --cap-add SYS_PTRACE), or use `run`");
  }
  const std::string scope = KernelSetting("/proc/sys/kernel/yama/ptrace_scope", "0");
  if (scope == "3") throw Error("kernel.yama.ptrace_scope is 3; use `run`");
  if (scope != "0" && geteuid() != 0) {
    throw Error("kernel.yama.ptrace_scope is " + scope + "; set it to 0, be root, or use `run`");
  }
  return geteuid() == 0 ? "to any process" : "to this user's processes";
}

bool CanCount(uint32_t type, uint64_t counter) {
  perf_event_attr attributes{};
  attributes.type = type;
  attributes.config = counter;
  attributes.disabled = attributes.exclude_kernel = attributes.exclude_hv = 1;
  return static_cast<bool>(perf::OpenEvent(attributes, 0, -1));
}

std::string CheckPerfEvents() {
  if (!CanCount(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK)) {
    throw Error(fmt::format(
        "denied, so --counter and --outside fail and samples come only at the scheduler's tick; "
        "kernel.perf_event_paranoid is {} and must be at most 2, and seccomp must allow "
        "perf_event_open",
        KernelSetting("/proc/sys/kernel/perf_event_paranoid", "absent")));
  }
  return CanCount(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)
             ? "with hardware counters"
             : "with the kernel's counters; this machine shows no hardware ones";
}

// A daemon that runs already has made its choice; one that a command starts has our rights.
bool AreAgentsPassive() {
  const std::optional<DaemonClient> daemon = DaemonClient::Connect();
  std::error_code absent;
  return daemon ? fs::exists(fs::path(daemon->home()) / wire::kPassiveMark, absent)
                : perf::CanSampleProcessors();
}

// What `run` puts in a native process under default settings.
std::string CheckLevel() {
  if (const auto hazard = attach::CheckSandbox(getpid()).hazard) {
    throw Error("outside, with no agent, for whatever this shell starts: " + *hazard);
  }
  if (AreAgentsPassive()) {
    return "passive, with no thread, timer or signal, since the daemon may sample the kernel too";
  }
  return "sampling, with a timer for each thread, since the daemon may not sample the kernel; that "
         "takes perf events and BPF, as root has them outside a container";
}

std::string CheckClock() {
  const std::string source =
      KernelSetting("/sys/devices/system/clocksource/clocksource0/current_clocksource", "unknown");
  if (source != wire::kCycleCounterSource) {
    throw Error(fmt::format("the kernel's clock source is {} and not {}, so events cost more",
                            source, wire::kCycleCounterSource));
  }
  return "the processor's cycle counter";
}

// An agent serves one daemon at a time.
void CheckNoOtherRecorder(pid_t pid, const std::string& name) {
  const std::optional<std::string> home = FindHomeOfRecorder(pid);
  if (!home || IsRecordedWithinReach(pid)) return;
  if (home->empty()) {
    throw Error(
        fmt::format("another user's daemon records {} already; try TAILFIN_HOME={} for the "
                    "host-wide one, or run this as root to learn which",
                    name, wire::kSystemHome));
  }
  throw Error(
      fmt::format("another daemon records {} already; set TAILFIN_HOME={} to use that one, "
                  "or to free the process with `tailfin detach {}`",
                  name, Printable(*home), pid));
}

std::string OnlyFromOutside(const std::string& name, const std::string& reason) {
  try {
    CheckPerfEvents();
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot take the agent: {}; and perf events are {}", name, reason,
                            error.what()));
  }
  return fmt::format("{} can be sampled only from outside: {}", name, reason);
}

std::string CheckProcess(pid_t pid) {
  const std::optional<ProcessStat> stat = ProcessStat::Read(pid);
  if (!stat) throw Error(fmt::format("there is no process {}; `ps` shows the ids", pid));
  const std::string container = FindContainerId(ReadCgroups(pid));
  const std::string name =
      Printable(container.empty() ? stat->name()
                                  : fmt::format("{} in container {:.12}", stat->name(), container));
  if (ProcessStat::Read(pid, LivingThread(pid)).value_or(*stat).IsStopped()) {
    throw Error(fmt::format("{} is stopped; continue it with `kill -CONT {}` first", name, pid));
  }
  CheckNoOtherRecorder(pid, name);
  const std::optional<DaemonClient> daemon = DaemonClient::Connect();
  const attach::Delivery delivery(pid, InstalledPath(kLibrary), daemon ? daemon->home() : Home());
  const std::string steps = delivery.Describe();
  const auto takes_agent = [&](const char* kind, const char* level) {
    return fmt::format("{} is {} that can take the agent, by default at the {} level{}", name, kind,
                       level, steps.empty() ? "" : ", through " + steps);
  };
  if (attach::IsJvm(pid)) {
    if (const auto reason = attach::FindEarlierAgentInJvm(pid))
      return OnlyFromOutside(name, *reason);
    const attach::SandboxCheck sandbox = attach::CheckSandbox(pid);
    if (sandbox.hazard) return OnlyFromOutside(name, *sandbox.hazard);
    try {
      attach::CheckJvm(pid);
    } catch (const attach::NoSafePoint& refusal) {
      return OnlyFromOutside(name, std::string(Trim(SplitAt(':', refusal.what()).second)));
    }
    if (const auto& obstacle = delivery.obstacle()) return OnlyFromOutside(name, *obstacle);
    return takes_agent("a JVM", "full") +
           (sandbox.needs_trial
                ? "; but only root can read its seccomp filter, so `attach` will try that out first"
                : "");
  }
  const auto unloadable = attach::WhyNotLoadable(pid, InstalledPath(kLibrary));
  if (const auto reason = unloadable ? unloadable : delivery.obstacle()) {
    return OnlyFromOutside(name, *reason);
  }
  if (ptrace(PTRACE_PEEKDATA, pid, nullptr, nullptr) == -1 && errno != ESRCH) {
    attach::ThrowDenied(pid);
  }
  return takes_agent("a native program", AreAgentsPassive() ? "passive" : "sampling");
}

// The check of the daemon has told why it does not answer, if it does not.
std::vector<control::Rule> ListRules() try {
  std::optional<DaemonClient> daemon = DaemonClient::Connect();
  if (!daemon) return {};
  const control::Status status = daemon->Status();
  return {status.rules().begin(), status.rules().end()};
} catch (const Error&) {
  return {};
}

std::string CheckRule(const control::Rule& rule) {
  std::string text = DescribeRule(rule);
  if (rule.matched() == 0) {
    throw Error(text + Selector::Parse(rule.selector()).SuggestNear(ListProcesses()));
  }
  if (rule.problems().empty()) return text;
  throw Error(fmt::format("{}; the latest: {}", text, *rule.problems().rbegin()));
}

class Doctor final : public Verb {
 public:
  void Declare(Options options) override {
    DeclarePid(options, pid_, false);
    options.AddFlag("--json", "Print one JSON object a line", json_);
  }

  int Run() override {
    Check("install", kNeeded, CheckInstall);
    Check("home", kNeeded, CheckHome);
    Check("daemon", kNeeded, CheckDaemon);
    CheckKernel();
    Check("native attach", kOptional, CheckAttaching);
    Check("perf events", kOptional, CheckPerfEvents);
    Check("native level", kOptional, CheckLevel);
    Check("clock", kOptional, CheckClock);
    for (const control::Rule& rule : ListRules())
      Check("rule", kOptional, [&] { return CheckRule(rule); });
    if (pid_ != 0) Check("process", kNeeded, [&] { return CheckProcess(pid_); });
    return has_failed_ ? static_cast<int>(ExitStatus::kFailed) : 0;
  }

 private:
  enum Need { kNeeded, kOptional };

  void CheckKernel() {
    const std::vector<UnmetNeed> unmet = FindUnmetNeeds();
    for (const UnmetNeed& need : unmet)
      Check("kernel", need.stops_all ? kNeeded : kOptional,
            [&]() -> std::string { throw Error(need.text); });
    utsname system{};
    uname(&system);
    if (unmet.empty())
      Check("kernel", kNeeded, [&] {
        return fmt::format("Linux {} makes every call that recording needs", system.release);
      });
  }

  void Check(const std::string& name, Need need, const std::function<std::string()>& check) {
    std::string state = "ok";
    std::string detail;
    try {
      detail = check();
    } catch (const std::exception& error) {
      state = need == kNeeded ? "failed" : "limited";
      detail = error.what();
      has_failed_ |= need == kNeeded;
    }
    if (json_) {
      const boost::json::object line{
          {"check", name}, {"state", state}, {"detail", exports::JsonText(detail)}};
      fmt::print("{}\n", boost::json::serialize(line));
    } else {
      fmt::print("{:8} {:14} {}\n", state, name, detail);
    }
  }

  pid_t pid_ = 0;
  bool json_ = false;
  bool has_failed_ = false;
};

const Registration<Doctor> kDoctor(
    {"doctor", Group::kDaemon, 20,
     "Show what works here or on a process, and how to mend the rest"});

}  // namespace
}  // namespace tailfin::cli
