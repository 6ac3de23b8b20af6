#include "daemon/features/observe/samplers.hpp"
#include "common/process/symbols/kernel_symbols.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tailfin::daemon {
namespace {

// Each one interrupts every processor, whatever runs there.
constexpr size_t kMaxClocks = 8;

uint32_t KeyOfInterval(model::Nanos interval) { return interval / 1000 % INT32_MAX + 1; }

perf_event_attr AttributesOf(const SamplePlan& plan, uint32_t type, uint64_t config, int64_t period,
                             size_t ring_bytes) {
  const uint32_t copy = plan.IsDense() ? kStackCopy / 2 : kStackCopy;
  perf_event_attr attributes = perf::SampleAttributes(type, config, period, copy);
  attributes.wakeup_events = plan.IsDense() ? std::clamp<size_t>(ring_bytes / copy / 4, 1, 16) : 1;
  return attributes;
}

}  // namespace

bool SamplePlan::IsDense() const {
  return counter != nullptr || (cpu_interval != 0 && cpu_interval < 10 * model::kMillisecond);
}

bool ForEachThread(const ProcessThreads& process, const std::function<bool(pid_t)>& open) {
  std::set<pid_t> seen;
  for (size_t round = 0, known = 0; round < 3 && (round == 0 || known != seen.size()); ++round) {
    known = seen.size();
    for (const pid_t id : process.List()) {
      if (seen.insert(id).second && !open(id)) return false;
    }
  }
  return true;
}

bool ProcessorClocks::Assign(pid_t pid, model::Nanos interval) {
  if (!clocks_.contains(interval) && clocks_.size() < kMaxClocks) {
    // A period of exactly the interval would keep step with periodic work, and with the tick.
    const model::Nanos period = interval + interval / 97;
    perf_event_attr attributes = AttributesOf(
        {interval}, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, period, rings_.sample_bytes());
    attributes.exclude_kernel = 0;
    attributes.exclude_idle = 1;
    attributes.exclude_callchain_kernel = !symbols::KernelSymbols::AreVisible();
    EventSet& clock = clocks_.try_emplace(interval, rings_).first->second;
    const Descriptor gate = filter_.LoadGate(KeyOfInterval(interval));
    if (clock.AddProcessors(attributes, &gate, {EventSource::Kind::kProcessorClock, period}) == 0) {
      clock.Enable(true);
    } else {
      clocks_.erase(interval);
    }
  }
  if (clocks_.contains(interval) && filter_.Set(pid, KeyOfInterval(interval))) return true;
  Exclude(pid);
  return false;
}

// No process gets far without a few page faults, and counting them costs next to nothing.
Descriptor ProcessorClocks::EnrollDescendants(pid_t thread, model::Nanos interval) const {
  perf_event_attr attributes = perf::QuietAttributes();
  attributes.config = PERF_COUNT_SW_PAGE_FAULTS;
  attributes.sample_period = 8;
  attributes.exclude_kernel = 0;
  attributes.inherit = 1;
  Descriptor faults = perf::OpenEvent(attributes, thread, -1);
  if (!faults || !perf::AttachProgram(faults, filter_.LoadEnroller(KeyOfInterval(interval))))
    return {};
  return faults;
}

void ProcessorClocks::CloseAllBut(const std::vector<model::Nanos>& intervals) {
  std::erase_if(clocks_,
                [&](const auto& clock) { return std::ranges::count(intervals, clock.first) == 0; });
}

ThreadSamplers::ThreadSamplers(ProcessorRings& rings, pid_t pid, const SamplePlan& plan,
                               bool covers_forks)
    : plan_(plan), covers_forks_(covers_forks), ring_bytes_(rings.sample_bytes()), events_(rings) {
  ForEachThread(ProcessThreads(pid), [&](pid_t thread) {
    if (plan_.cpu_interval != 0) Open(thread, true);
    if (plan_.counter != nullptr) Open(thread, false);
    return true;
  });
}

void ThreadSamplers::Open(pid_t thread, bool is_clock) {
  const EventSource source =
      is_clock ? EventSource{EventSource::Kind::kThreadClock, plan_.cpu_interval}
               : EventSource{EventSource::Kind::kCounter, plan_.counter_period, plan_.counter};
  perf_event_attr attributes =
      is_clock ? AttributesOf(plan_, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, source.period,
                              ring_bytes_)
               : AttributesOf(plan_, plan_.counter->type, plan_.counter->config, source.period,
                              ring_bytes_);
  attributes.inherit = 1;
  attributes.inherit_thread = !covers_forks_ && perf::CanInheritInThreadsOnly();
  // Each thread then reports its count as it ends, when its process's clock may be gone.
  attributes.inherit_stat = is_clock && covers_forks_;
  attributes.exclude_kernel = !is_clock || !sees_kernel_;
  int error = events_.AddThread(attributes, thread, source);
  if (error == EACCES && attributes.exclude_kernel == 0) {
    sees_kernel_ = false;
    attributes.exclude_kernel = 1;
    error = events_.AddThread(attributes, thread, source);
  }
  has_clock_ |= is_clock && error == 0;
  if (error == 0 || error == ESRCH) return;
  const std::string problem =
      fmt::format("{} cannot {} from outside: {}", error == EMFILE ? "some threads" : "threads",
                  is_clock ? "be sampled" : fmt::format("count {}", plan_.counter->name),
                  ExplainPerfError(error));
  if (std::ranges::count(problems_, problem) == 0) problems_.push_back(problem);
}

}  // namespace tailfin::daemon
