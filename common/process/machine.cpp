#include "common/process/machine.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <numeric>
#include <sstream>
#include <tuple>

#include "common/base/file.hpp"

namespace tailfin {
namespace {

// What is wanted of each file is at its start, and /proc/stat is long on a large machine.
std::string ReadStart(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  char text[1024];
  return {text, static_cast<size_t>(
                    std::max<ssize_t>(file ? read(file.get(), text, sizeof text) : 0, 0))};
}

// The first line is as "some avg10=0.00 avg60=0.00 avg300=0.00 total=123", in microseconds.
Stalls ReadStalls(const std::string& before, const std::string& after) {
  constexpr std::array kResources{"cpu", "memory", "io"};
  Stalls stalls{};
  for (size_t index = 0; index < stalls.size(); ++index) {
    const std::string text = ReadStart(std::string(before).append(kResources[index]).append(after));
    const size_t at = text.find("total=");
    stalls[index] = at != std::string::npos ? 1000 * strtoll(&text[at + 6], nullptr, 10) : -1;
  }
  return stalls;
}

// Version 2 has "QUOTA PERIOD" in one file, with "max" for no quota. Version 1 has -1 for none.
double ReadCpuLimit(const std::string& folder, bool is_version_2) {
  std::istringstream first(ReadStart(folder + (is_version_2 ? "/cpu.max" : "/cpu.cfs_quota_us")));
  double quota = 0, period = 0;
  if (!(first >> quota) || quota <= 0) return 0;
  if (!(first >> period)) std::istringstream(ReadStart(folder + "/cpu.cfs_period_us")) >> period;
  return period > 0 ? quota / period : 0;
}

}  // namespace

HostCounts HostCounts::Read() {
  HostCounts host;
  std::istringstream times(ReadStart("/proc/stat"));
  std::array<uint64_t, 8> ticks{};  // User, nice, system, idle, iowait, irq, softirq and steal.
  times.ignore(3);
  for (uint64_t& part : ticks) times >> part;
  host.all = std::reduce(ticks.begin(), ticks.end());
  std::tie(host.idle, host.io_wait, host.stolen) = std::tie(ticks[3], ticks[4], ticks[7]);
  host.processors = sysconf(_SC_NPROCESSORS_ONLN);
  std::istringstream(ReadStart("/proc/loadavg")) >> host.load_average;
  const std::string memory = ReadStart("/proc/meminfo");
  host.available_memory = FindCount(memory, "MemAvailable:").value_or(0) << 10;
  host.total_memory = FindCount(memory, "MemTotal:").value_or(0) << 10;
  host.stalls = ReadStalls("/proc/pressure/", "");
  return host;
}

Cgroups::Cgroups(std::string_view cgroups, std::string_view mounts)
    : cpu_(CgroupPlace::Find("cpu", cgroups, mounts)),
      version_2_(CgroupPlace::Find("", cgroups, mounts)),
      memory_(MemoryCgroup::Find(cgroups, mounts)) {}

CgroupCounts Cgroups::Read() const {
  CgroupCounts counts;
  for (const std::string& folder : cpu_ ? cpu_->Lineage() : std::vector<std::string>()) {
    const double limit = ReadCpuLimit(folder, cpu_->is_version_2);
    if (limit == 0 || (counts.cpu_limit != 0 && limit >= counts.cpu_limit)) continue;
    const std::string stat = ReadStart(folder + "/cpu.stat");
    counts.cpu_limit = limit;
    counts.periods = FindCount(stat, "nr_periods ").value_or(0);
    counts.throttled_periods = FindCount(stat, "nr_throttled ").value_or(0);
    counts.throttled_time = FindCount(stat, "throttled_time ")
                                .value_or(1000 * FindCount(stat, "throttled_usec ").value_or(0));
  }
  if (memory_) counts.memory_limit = memory_->ReadLimit();
  if (!counts.has_limit()) return counts;
  if (memory_) counts.memory = memory_->ReadUse();
  if (version_2_) counts.stalls = ReadStalls(version_2_->folder + '/', ".pressure");
  return counts;
}

}  // namespace tailfin
