#include "tools/cli/descendants.hpp"

#include <fmt/core.h>

#include "common/base/text.hpp"
#include "common/process/process_clock.hpp"
#include "common/process/procfs.hpp"
#include "common/settings/pattern.hpp"
#include "format/wire/clock.hpp"
#include "format/wire/layout.hpp"
#include "tools/cli/verb.hpp"

namespace tailfin::cli {
namespace {

// The number in proc(5) of the address of the program's code.
constexpr size_t kStartOfCode = 26;
constexpr size_t kMaxStarts = 1 << 20;
constexpr model::Nanos kCpuForAgent = 3 * model::kMillisecond;
constexpr int kMostLooks = 200;

}  // namespace

bool Descendants::IsSkipped(const std::string& name) const {
  return !skip_.empty() && settings::MatchesOsThread(skip_, name);
}

void Descendants::TakeStarts() {
  for (const ProgramStart& start : starts_.Take()) {
    programs_[start.pid].is_due = true;
    if (last_starts_.size() >= kMaxStarts && !last_starts_.contains(start.pid)) continue;
    ProgramStart& last = last_starts_[start.pid];
    if (start.time >= last.time) last = start;
  }
}

model::Nanos Descendants::Look() {
  TakeStarts();
  const model::Nanos before = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID);
  const bool searches = wire::SteadyNow() >= next_search_;
  if (searches) FindAll();
  bool has_suspect = false;
  for (auto entry = programs_.begin(); entry != programs_.end();) {
    auto& [pid, program] = *entry;
    const bool lives = !(searches || program.is_due) || Consider(pid, program);
    program.is_due = !program.is_settled;
    has_suspect |= lives && program.is_due && program.looks_without_agent > 0;
    entry = lives ? std::next(entry) : programs_.erase(entry);
  }
  if (searches) {
    const model::Nanos cost = wire::ReadNanos(CLOCK_THREAD_CPUTIME_ID) - before;
    next_search_ =
        wire::SteadyNow() + std::clamp(500 * cost, 100 * model::kMillisecond, model::kSecond);
  }
  return (has_suspect ? 5 : 30) * model::kMillisecond;
}

void Descendants::FindAll() {
  for (std::vector<pid_t> next = ListChildren(getpid()); !next.empty();) {
    const pid_t pid = next.back();
    next.pop_back();
    if (pid == daemon_.daemon_pid()) continue;
    programs_.try_emplace(pid);
    for (const pid_t child : ListChildren(pid)) next.push_back(child);
  }
}

void Descendants::ReportMissed(const control::Reply& recorded) {
  TakeStarts();
  for (const control::Stream& stream : recorded.streams()) {
    const auto pid = static_cast<pid_t>(stream.pid());
    const auto last = last_starts_.find(pid);
    if (last != last_starts_.end() && last->second.name == stream.name()) last_starts_.erase(last);
    if (stream.is_outside()) reported_.insert(pid);  // It may have been renamed by then.
  }
  std::map<std::string, size_t> missed;
  for (const auto& [pid, start] : last_starts_) {
    if (!reported_.contains(pid) && !IsSkipped(start.name)) ++missed[start.name];
  }
  std::string names;
  for (const auto& [name, count] : missed) {
    if (names.ends_with("...")) break;
    if (!names.empty()) names += ", ";
    names += names.size() > 300 ? "..."
                                : fmt::format("{} ({})", Printable(name), Counted(count, "time"));
  }
  if (names.empty()) return;
  Tell(
      "not recorded, since they had no agent and ran too briefly to be sampled from "
      "outside: " +
      names);
}

bool Descendants::Consider(pid_t pid, Program& program) {
  const auto stat = ProcessStat::Read(pid);
  if (!stat || stat->state() == 'Z') return false;
  const std::string identity = fmt::format("{} {}", stat->start_time(), stat->Field(kStartOfCode));
  if (identity != program.identity) program = {identity};
  if (program.is_settled) return true;
  const auto maps = ReadWholeFile(fmt::format("/proc/{}/maps", pid));
  // An agent that has chosen to do nothing shares no memory.
  const std::string memory = fmt::format("/memfd:{} (deleted)", wire::kMemoryName);
  if (IsSkipped(stat->name()) || (maps && maps->find(memory) != std::string::npos)) {
    program.is_settled = true;
    return true;
  }
  // On a busy machine, a process can be long between exec and loading its libraries.
  const bool is_loading =
      maps &&
      (maps->empty() ||
       ((maps->find("/ld-linux") != std::string::npos || maps->find("/ld-2") != std::string::npos ||
         stat->Field(kStartOfCode) == 0) &&
        maps->find("/libc.so") == std::string::npos && maps->find("/libc-2") == std::string::npos));
  if (is_loading) return true;
  const model::Nanos used = ReadCpuTime(pid).value_or(0);
  if (++program.looks_without_agent == 1) program.cpu_at_first_look = used;
  // Nor has its agent had a chance to start while it waits for a processor or the disk.
  const bool is_held_up = (stat->state() == 'R' || stat->state() == 'D') &&
                          used - program.cpu_at_first_look < kCpuForAgent &&
                          program.looks_without_agent < kMostLooks;
  if (program.looks_without_agent == 1 || is_held_up) return true;
  program.is_settled = true;
  try {
    daemon_.Configure(pid, control::Configure::ADOPT, settings_);
  } catch (const Error& error) {
    if (ProcessStat::Read(pid)) {
      reported_.insert(pid);
      Tell(fmt::format("process {} ({}) has no agent, and is not recorded: {}", pid,
                       Printable(stat->name()), error.what()));
    }
  }
  return true;
}

}  // namespace tailfin::cli
