// For a JVM whose log the agent cannot tap: takes each pause that JVMTI reports for a collection,
// and names it by the JVM's counters.
#pragma once

#include <array>

#include "agent/jvm/features/runtime/collectors.hpp"
#include "agent/jvm/features/runtime/gc_writer.hpp"
#include "agent/jvm/features/runtime/logged_collections.hpp"
#include "agent/jvm/vm/perf_counters.hpp"

namespace tailfin::jvm {

// Pauses come one at a time, on the VM's own thread.
class CountedPauses {
 public:
  CountedPauses(const GcWriter& writer, Collector collector)
      : writer_(writer), collector_(collector) {}

  void Start();
  void End(const GaugedHeap& heap, bool writes);

 private:
  // The order of the JVM's counters.
  enum Index : size_t { kYoung, kFull, kConcurrent };

  std::optional<Index> CollectorThatRan() const;
  std::string_view NameOf(std::optional<Index> index) const;
  std::string_view CauseOf(std::string_view collector) const;

  const GcWriter& writer_;
  const Collector collector_;
  const std::array<PerfCounter, 3> runs_{PerfCounter::Find("sun.gc.collector.0.invocations"),
                                         PerfCounter::Find("sun.gc.collector.1.invocations"),
                                         PerfCounter::Find("sun.gc.collector.2.invocations")};
  const PerfCounter cause_ = PerfCounter::Find("sun.gc.cause");
  const PerfCounter last_cause_ = PerfCounter::Find("sun.gc.lastCause");
  // The time that all safepoints so far took to reach, in nanoseconds.
  const PerfCounter reaching_ = PerfCounter::Find("sun.rt.safepointSyncTime");

  int64_t next_id_ = 0;
  int64_t start_ = 0;  // 0 unless a pause is being timed.
  int64_t reaching_before_ = reaching_.Number();
  std::array<int64_t, 3> runs_before_{};
};

}  // namespace tailfin::jvm
