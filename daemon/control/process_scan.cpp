#include "daemon/control/process_scan.hpp"

#include "common/process/procfs.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

// A process is usually moved, and given its user, while it is this young.
constexpr model::Nanos kTimeToSettle = 3 * model::kSecond;
constexpr model::Nanos kTimeBetweenFullReadings = 5 * model::kSecond;
constexpr model::Nanos kTimeBetweenChecks = 700 * model::kMillisecond;

}  // namespace

void ProcessScan::Read(pid_t pid, Known& known, Findings& findings) {
  known.read_at = wire::SteadyNow();
  std::optional<ProcessTraits> traits = pid != getpid() ? ProcessTraits::Read(pid) : std::nullopt;
  if (!traits) return;
  known.start_time = traits->start_time;
  known.program = traits->program;
  findings.changed.push_back(std::move(*traits));
}

void ProcessScan::List(Findings& findings) {
  const bool is_first = listings_++ == 0;
  for (const pid_t pid : ListNumbers("/proc")) {
    const auto [entry, is_new] = known_.try_emplace(pid, Known{RunDetector(pid)});
    entry->second.listed_in = listings_;
    if (!is_new) continue;
    entry->second.first_seen = is_first ? 0 : listed_at_;
    entry->second.detector.HasRun();
    Read(pid, entry->second, findings);
  }
  std::erase_if(known_, [&](const auto& entry) { return entry.second.listed_in != listings_; });
  findings.has_listed = true;
}

ProcessScan::Findings ProcessScan::Run(const std::function<bool(pid_t)>& is_settled) {
  Findings findings;
  const model::Nanos now = wire::SteadyNow();
  const bool checks_all = now - checked_at_ >= kTimeBetweenChecks;
  if (checks_all) checked_at_ = now;
  for (auto& [pid, known] : known_) {
    const bool is_young = now - known.first_seen < kTimeToSettle;
    if ((!is_young && !checks_all) || known.program.empty() || is_settled(pid)) continue;
    if (!known.detector.HasRun() && !is_young) continue;
    const bool is_due = is_young || now - known.read_at >= kTimeBetweenFullReadings;
    const auto stat = is_due ? std::nullopt : ProcessStat::Read(pid);
    if (is_due ||
        (stat && (stat->name() != known.program || stat->start_time() != known.start_time)))
      Read(pid, known, findings);
  }
  // The file ends with the id that the kernel has given out last.
  const std::string load = ReadWholeFile("/proc/loadavg").value_or("");
  const std::string last_pid = load.substr(std::min(load.rfind(' '), load.size()));
  if (std::exchange(last_pid_, last_pid) != last_pid || last_pid.empty() ||
      now - listed_at_ >= kTimeBetweenFullReadings) {
    listed_at_ = now;
    List(findings);
  }
  std::ranges::sort(findings.changed, {}, [](const ProcessTraits& process) {
    return std::pair(process.start_time, process.pid);
  });
  return findings;
}

}  // namespace tailfin::daemon
