#include "common/process/perf/processor_sampling.hpp"

#include <sys/stat.h>

#include "common/process/perf/perf_ring.hpp"
#include "common/process/perf/process_filter.hpp"

namespace tailfin::perf {
namespace {

// A BPF program sees the process ids of this namespace, whose inode is a constant of the kernel.
bool IsInInitialPidNamespace() {
  constexpr ino_t kInitial = 0xEFFFFFFC;
  struct stat space {};
  return stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == kInitial;
}

// The event is never enabled.
bool TryFilteredClock() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.sample_period = 1'000'000'000;
  attributes.disabled = 1;
  const std::vector<int> processors = OnlineProcessors();
  const Descriptor clock =
      processors.empty() ? Descriptor() : OpenEvent(attributes, -1, processors[0]);
  if (!clock) return false;
  const ProcessFilter filter(1);
  return filter.LoadEnroller(1) && AttachProgram(clock, filter.LoadGate(1));
}

bool TryOwnClock() {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_SOFTWARE;
  attributes.config = PERF_COUNT_SW_CPU_CLOCK;
  attributes.disabled = attributes.exclude_kernel = 1;
  return static_cast<bool>(OpenEvent(attributes, 0, -1));
}

}  // namespace

bool CanSampleProcessors() {
  static const bool can = IsInInitialPidNamespace() && TrySafely(TryFilteredClock);
  return can;
}

bool CanSampleThreads() {
  static const bool can = TryOwnClock();
  return can;
}

}  // namespace tailfin::perf
