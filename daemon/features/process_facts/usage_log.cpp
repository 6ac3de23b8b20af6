#include "daemon/features/process_facts/usage_log.hpp"

#include <fmt/core.h>

#include <bit>

#include "common/process/process_clock.hpp"
#include "common/process/process_threads.hpp"
#include "common/process/procfs.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::daemon {
namespace {

// A process that uses less than this in a second is idle. An agent's own thread stays well below.
constexpr model::Nanos kIdleCpuTime = model::kMillisecond;
// /proc is read again once an idle process has used this much, which is a fifth of the step in
// which /proc counts. It is read now and then in any case, since the kernel may take memory away.
constexpr model::Nanos kCpuTimeBetweenReadings = 2 * model::kMillisecond;
constexpr model::Nanos kTimeBetweenReadings = 30 * model::kSecond;
constexpr size_t kMostWaitingRuns = 16;

uint64_t NumberAfter(const std::string& text, std::string_view key) {
  const size_t at = text.find(key);
  return at == std::string::npos ? 0 : strtoull(&text[at + key.size()], nullptr, 10);
}

const model::EventType& UsageType() {
  using model::FieldKind;
  using model::Unit;
  static const model::EventType type{
      .name = "tailfin.ProcessUsage",
      .label = "Process Usage",
      .fields = {
          {"cpuUser", FieldKind::kFloat, Unit::kFraction, false, "User CPU, of one core"},
          {"cpuSystem", FieldKind::kFloat, Unit::kFraction, false, "System CPU, of one core"},
          {"resident", FieldKind::kLong, Unit::kBytes, false, "Resident Memory"},
          {"threads", FieldKind::kInt, Unit::kNone, false, "Threads"},
          {"read", FieldKind::kLong, Unit::kBytes, false, "Read Since the Last Event"},
          {"written", FieldKind::kLong, Unit::kBytes, false, "Written Since the Last Event"},
          {"parent", FieldKind::kInt, Unit::kNone, false, "Pid of the Parent, or 0"}}};
  return type;
}

}  // namespace

bool UsageLog::IsDue(model::Nanos now) const {
  // A little less than a second, since passes are not exactly on time. The clock may be set back.
  return std::abs(now - measured_at_) >= 950 * model::kMillisecond;
}

// The threads are listed only when their number has changed, and only new ones are asked their
// names.
uint64_t UsageLog::CountAgentThreads(uint64_t threads) {
  if (may_have_agent_threads_ && threads != is_agent_thread_.size()) {
    const ProcessThreads process(files_.pid());
    const std::map<pid_t, bool> known = std::exchange(is_agent_thread_, {});
    for (const pid_t id : process.List()) {
      const auto found = known.find(id);
      is_agent_thread_[id] =
          found != known.end() ? found->second
                               : id != process.pid() && wire::IsNameOfAgentThread(process.Name(id));
    }
  }
  const uint64_t count =
      std::ranges::count_if(is_agent_thread_, [](const auto& entry) { return entry.second; });
  return std::min(count, threads);
}

std::optional<UsageLog::Totals> UsageLog::ReadTotals(model::Nanos now, model::Nanos cpu_time) {
  constexpr size_t kUserTime = 14, kSystemTime = 15, kResidentPages = 24;  // In proc(5).
  const auto stat = ProcessStat::Read(files_.pid());
  const std::string io = ReadWholeFile(fmt::format("/proc/{}/io", files_.pid())).value_or("");
  // The files were this process's own only if it is still there.
  if (!stat || !pidfd_ || IsReadable(pidfd_)) return std::nullopt;
  const bool has_io = !io.empty() && files_.MayInspect();
  return Totals{now,
                cpu_time,
                stat->Field(kUserTime),
                stat->Field(kSystemTime),
                has_io ? NumberAfter(io, "rchar:") : totals_.read,
                has_io ? NumberAfter(io, "wchar:") : totals_.written,
                stat->Field(kResidentPages) * getpagesize(),
                stat->threads() - CountAgentThreads(stat->threads())};
}

void UsageLog::Measure(model::Nanos now) {
  const std::optional<model::Nanos> cpu_time = ReadCpuTime(files_.pid());
  if (!cpu_time) return;
  const model::Nanos passed = now - std::exchange(measured_at_, now);
  is_idle_ = *cpu_time - std::exchange(cpu_time_, *cpu_time) < kIdleCpuTime;
  if (is_idle_ && *cpu_time - totals_.cpu_time < kCpuTimeBetweenReadings &&
      std::abs(now - totals_.time) < kTimeBetweenReadings) {
    return Add({.resident = totals_.resident, .threads = totals_.threads}, now);
  }
  const std::optional<Totals> totals = ReadTotals(now, *cpu_time);
  if (!totals) return;
  const Totals before = std::exchange(totals_, *totals);
  if (before.time == 0 || passed <= 0) return;
  const double ticks = static_cast<double>(passed) / 1e9 * sysconf(_SC_CLK_TCK);
  const auto share = [&](uint64_t used) { return static_cast<float>(used / ticks); };
  Add({share(totals_.user_ticks - before.user_ticks),
       share(totals_.system_ticks - before.system_ticks), totals_.resident, totals_.threads,
       totals_.read - before.read, totals_.written - before.written},
      now);
}

void UsageLog::AddRest(model::Nanos until) {
  // After a step of the clock there is no such stretch.
  constexpr model::Nanos kLongestRest = 24 * 3600 * model::kSecond;
  if (totals_.time == 0 || until - measured_at_ > kLongestRest) return;
  while (measured_at_ + model::kSecond <= until)
    Add({.resident = totals_.resident, .threads = totals_.threads}, measured_at_ += model::kSecond);
}

void UsageLog::Add(const Usage& usage, model::Nanos time) {
  // A step of the clock or a stall of the daemon begins a new run, so that spacing stays true.
  if (runs_.empty() || runs_.back().usage != usage ||
      std::abs(time - runs_.back().last - model::kSecond) > 100 * model::kMillisecond) {
    return runs_.push_back({usage, time, time, 1});
  }
  runs_.back().last = time;
  ++runs_.back().count;
}

bool UsageLog::WantsWriting(model::Nanos now, model::Nanos patience) const {
  return !runs_.empty() && (!is_idle_ || !has_written_ || runs_.size() >= kMostWaitingRuns ||
                            std::abs(now - runs_.front().first) >= patience);
}

void UsageLog::MoveTo(OpenChunk& chunk, pid_t parent) {
  model::EventTable& table = chunk.Table(chunk.AddType(UsageType()));
  for (const auto& [usage, first, last, count] : runs_) {
    for (int index = 0; index < count; ++index) {
      const model::Nanos time = count == 1 ? first : first + (last - first) * index / (count - 1);
      table.AddRow({static_cast<uint64_t>(time), 0, model::kNone, model::kNone,
                    std::bit_cast<uint64_t>(double{usage.user}),
                    std::bit_cast<uint64_t>(double{usage.system}), usage.resident, usage.threads,
                    usage.read, usage.written, static_cast<uint64_t>(parent)});
    }
  }
  runs_.clear();
  has_written_ = true;
}

}  // namespace tailfin::daemon
