#include "common/process/perf/processor_sampling.hpp"

#include "common/process/perf/perf_ring.hpp"
#include "common/process/perf/process_filter.hpp"

namespace tailfin::perf {
namespace {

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

bool CanFilterProcessors() {
  static const bool can = TrySafely(TryFilteredClock);
  return can;
}

bool CanSampleProcessors() { return IsInInitialPidNamespace() && CanFilterProcessors(); }

bool CanSampleThreads() {
  static const bool can = TryOwnClock();
  return can;
}

}  // namespace tailfin::perf
