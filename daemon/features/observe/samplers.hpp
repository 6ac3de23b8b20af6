// The two ways to make the kernel take samples: a clock on each processor, which needs privilege,
// or events on each thread.
#pragma once

#include <map>

#include "common/process/perf/process_filter.hpp"
#include "common/process/process_threads.hpp"
#include "daemon/features/observe/processor_rings.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

struct SamplePlan {
  model::Nanos cpu_interval = 0;
  const settings::Counter* counter = nullptr;
  int64_t counter_period = 0;

  // Its samples may come too fast to be left in their ring for a while.
  bool IsDense() const;
  bool empty() const { return *this == SamplePlan{}; }
  bool operator==(const SamplePlan&) const = default;
};

// How much of a stack the kernel copies, at most.
inline constexpr uint32_t kStackCopy = 32 << 10;

// Calls `open` for each thread until it returns false. A thread may start another before it has
// events to pass on, so the threads are listed again. True if none was left out.
bool ForEachThread(const ProcessThreads& process, const std::function<bool(pid_t)>& open);

// A clock on each processor for each interval in use. Its cost does not grow with threads or
// context switches, and it meets short threads and processes in proportion to their CPU time.
class ProcessorClocks {
 public:
  explicit ProcessorClocks(ProcessorRings& rings) : rings_(rings) {}

  // False if it cannot have that interval; the process then has none.
  bool Assign(pid_t pid, model::Nanos interval);
  void Exclude(pid_t pid) const { filter_.Set(pid, perf::ProcessFilter::kNoClock); }
  // For a process that has ended, or is no longer followed.
  void Forget(pid_t pid) const { filter_.Erase(pid); }
  // Every process that descends from `thread` assigns itself as it begins, while the result is
  // open.
  Descriptor EnrollDescendants(pid_t thread, model::Nanos interval) const;
  void CloseAllBut(const std::vector<model::Nanos>& intervals);

  static constexpr uint32_t kMaxProcesses = 16384;

 private:
  ProcessorRings& rings_;
  perf::ProcessFilter filter_{kMaxProcesses};
  std::map<model::Nanos, EventSet> clocks_;  // By interval.
};

// Events on each thread of a process, which later threads inherit.
class ThreadSamplers {
 public:
  // With `covers_forks`, later processes inherit them too.
  ThreadSamplers(ProcessorRings& rings, pid_t pid, const SamplePlan& plan, bool covers_forks);

  const SamplePlan& plan() const { return plan_; }
  uint64_t id() const { return events_.id(); }
  bool empty() const { return events_.size() == 0; }
  bool has_clock() const { return has_clock_; }
  bool sees_kernel() const { return sees_kernel_; }
  // What does not work as asked.
  const std::vector<std::string>& problems() const { return problems_; }

 private:
  void Open(pid_t thread, bool is_clock);

  const SamplePlan plan_;
  const bool covers_forks_;
  const size_t ring_bytes_;
  EventSet events_;
  bool has_clock_ = false;
  bool sees_kernel_ = true;
  std::vector<std::string> problems_;
};

}  // namespace tailfin::daemon
