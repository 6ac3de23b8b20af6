// Gives the CPU time of a young process even after its parent has reaped it.
//
// The process's clock goes with it, often before the hub has read the record of its exit. A perf
// event that only counts can still be read then. It is for young processes alone, since it costs a
// descriptor, and also counts the time that a hypervisor takes away.
#pragma once

#include "common/process/perf/perf_ring.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class LastReading {
 public:
  LastReading() = default;
  // `cpu_time` is a reading of the process's clock from just now.
  LastReading(pid_t pid, model::Nanos cpu_time) : start_(cpu_time) {
    perf_event_attr attributes{};
    attributes.type = PERF_TYPE_SOFTWARE;
    attributes.config = PERF_COUNT_SW_TASK_CLOCK;
    attributes.inherit = attributes.inherit_thread = perf::CanInheritInThreadsOnly();
    attributes.exclude_kernel = attributes.exclude_hv = 1;  // This clock counts that time anyway.
    counter_ = perf::OpenEvent(attributes, pid, -1);
  }

  bool is_open() const { return static_cast<bool>(counter_); }

  std::optional<model::Nanos> Read() const {
    model::Nanos counted = 0;
    if (!counter_ || read(counter_.get(), &counted, sizeof counted) <= 0) return std::nullopt;
    return start_ + counted;
  }

 private:
  model::Nanos start_ = 0;
  Descriptor counter_;
};

}  // namespace tailfin::daemon
