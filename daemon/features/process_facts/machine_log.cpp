#include "daemon/features/process_facts/machine_log.hpp"

#include <bit>
#include <cmath>
#include <mutex>

#include "format/wire/clock.hpp"

namespace tailfin::daemon {
namespace {

using model::FieldKind;
using model::Unit;

// /proc/stat counts in hundredths of a second, so a shorter stretch says little.
constexpr model::Nanos kShortestStretch = 200 * model::kMillisecond;

class SharedReadings {
 public:
  // Never destroyed, since streams may still end as the daemon exits.
  static SharedReadings& Get() {
    static auto& readings = *new SharedReadings;
    return readings;
  }

  std::pair<Dated<HostCounts>, Dated<CgroupCounts>> Read(const std::string& cgroups,
                                                         std::string_view mounts,
                                                         model::Nanos oldest_age) {
    constexpr size_t kMostGroups = 4096;
    const std::lock_guard lock(mutex_);
    const model::Nanos now = wire::SteadyNow();
    if (now - host_.time > oldest_age) host_ = {HostCounts::Read(), now};
    if (groups_.size() == kMostGroups) groups_.clear();
    Group& group = groups_.try_emplace(cgroups, cgroups, mounts).first->second;
    if (now - group.last.time > oldest_age) group.last = {group.files.Read(), now};
    return {host_, group.last};
  }

 private:
  struct Group {
    Group(std::string_view cgroups, std::string_view mounts) : files(cgroups, mounts) {}
    Cgroups files;
    Dated<CgroupCounts> last;
  };

  std::mutex mutex_;  // Guards the rest.
  Dated<HostCounts> host_;
  std::map<std::string, Group> groups_;
};

uint64_t RealCell(double value) {
  return std::bit_cast<uint64_t>(double{static_cast<float>(value)});
}
uint64_t Gain(uint64_t before, uint64_t now) { return now - std::min(before, now); }

void AddPressureFields(model::EventType& type) {
  for (const auto& [name, label] : {std::pair("cpuPressure", "Time in Which a Task Waited for CPU"),
                                    {"memoryPressure", "Time in Which a Task Waited for Memory"},
                                    {"ioPressure", "Time in Which a Task Waited for I/O"}}) {
    type.fields.push_back({name, FieldKind::kFloat, Unit::kFraction, false, label});
  }
}

template <class Counts>
uint64_t Pressure(const Dated<Counts>& before, const Dated<Counts>& now, size_t resource) {
  const int64_t first = before.counts.stalls.at(resource), last = now.counts.stalls.at(resource);
  if (first < 0 || last < first) return RealCell(NAN);
  return RealCell(std::min(
      static_cast<double>(last - first) / static_cast<double>(now.time - before.time), 1.0));
}

void WriteHostLoad(const Dated<HostCounts>& before, const Dated<HostCounts>& now,
                   OpenChunk& chunk) {
  static const model::EventType type = [] {
    model::EventType made{
        .name = "tailfin.HostLoad",
        .label = "Host Load",
        .fields = {
            {"busy", FieldKind::kFloat, Unit::kFraction, false, "CPU in Use, of All Processors"},
            {"ioWait", FieldKind::kFloat, Unit::kFraction, false, "Idle While Waiting for I/O"},
            {"steal", FieldKind::kFloat, Unit::kFraction, false, "Taken by the Hypervisor"},
            {"processors", FieldKind::kInt, Unit::kNone, false, "Processors"},
            {"loadAverage", FieldKind::kFloat, Unit::kNone, false, "Load Average of a Minute"},
            {"availableMemory", FieldKind::kLong, Unit::kBytes, false, "Available Memory"},
            {"totalMemory", FieldKind::kLong, Unit::kBytes, false, "Total Memory"}}};
    AddPressureFields(made);
    return made;
  }();
  const HostCounts &first = before.counts, &last = now.counts;
  const uint64_t all = Gain(first.all, last.all), io_wait = Gain(first.io_wait, last.io_wait);
  const uint64_t stolen = Gain(first.stolen, last.stolen);
  if (all == 0) return;
  const auto share = [&](uint64_t ticks) {
    return RealCell(static_cast<double>(ticks) / static_cast<double>(all));
  };
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone,
               share(Gain(Gain(first.idle, last.idle) + io_wait + stolen, all)), share(io_wait),
               share(stolen), last.processors, RealCell(last.load_average), last.available_memory,
               last.total_memory, Pressure(before, now, 0), Pressure(before, now, 1),
               Pressure(before, now, 2)});
}

void WriteCgroupUsage(const Dated<CgroupCounts>& before, const Dated<CgroupCounts>& now,
                      OpenChunk& chunk) {
  static const model::EventType type = [] {
    model::EventType made{
        .name = "tailfin.CgroupUsage",
        .label = "Control Group with a Limit",
        .fields = {
            {"cpuLimit", FieldKind::kFloat, Unit::kNone, false, "CPU Limit in Cores, or 0"},
            {"periods", FieldKind::kLong, Unit::kNone, false, "Periods Since the Last Event"},
            {"throttledPeriods", FieldKind::kLong, Unit::kNone, false, "Throttled Periods"},
            {"throttledTime", FieldKind::kLong, Unit::kNanoseconds, false,
             "Throttled Time, of All Processors"},
            {"memory", FieldKind::kLong, Unit::kBytes, false, "Memory, with Cached Files"},
            {"memoryLimit", FieldKind::kLong, Unit::kBytes, false, "Memory Limit, or 0"}}};
    AddPressureFields(made);
    return made;
  }();
  // The counts may be another group's once the limit has changed.
  const CgroupCounts& last = now.counts;
  const CgroupCounts& first = before.counts.cpu_limit == last.cpu_limit ? before.counts : last;
  chunk.Table(chunk.AddType(type))
      .AddRow({static_cast<uint64_t>(model::Now()), 0, model::kNone, model::kNone,
               RealCell(last.cpu_limit), Gain(first.periods, last.periods),
               Gain(first.throttled_periods, last.throttled_periods),
               Gain(first.throttled_time, last.throttled_time), last.memory, last.memory_limit,
               Pressure(before, now, 0), Pressure(before, now, 1), Pressure(before, now, 2)});
}

}  // namespace

void MachineLog::Start(const std::string& cgroups, std::string_view mounts) {
  std::tie(host_, group_) =
      SharedReadings::Get().Read(cgroups_ = cgroups, mounts, model::kSecond / 2);
}

void MachineLog::Write(const std::string& cgroups, std::string_view mounts, bool must_be_fresh,
                       OpenChunk& chunk) {
  const auto [host, group] = SharedReadings::Get().Read(
      cgroups, mounts, must_be_fresh ? 20 * model::kMillisecond : model::kSecond / 2);
  if (host.time - host_.time >= kShortestStretch)
    WriteHostLoad(std::exchange(host_, host), host, chunk);
  const Dated<CgroupCounts> before = std::exchange(group_, group);
  if (std::exchange(cgroups_, cgroups) == cgroups && group.time > before.time &&
      group.counts.has_limit()) {
    WriteCgroupUsage(before, group, chunk);
  }
}

}  // namespace tailfin::daemon
