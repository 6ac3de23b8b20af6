// Puts collections, pauses, safepoints and stalls together from the lines of the JVM's log.
//
// The JVM logs each pause as it ends, and then the safepoint that held it. A young or full pause is
// a collection by itself. The other pauses belong to a concurrent cycle with the same id, which
// becomes a collection when it ends.
#pragma once

#include <string>
#include <vector>

#include "agent/jvm/features/runtime/collectors.hpp"
#include "agent/jvm/features/runtime/gc_log_line.hpp"
#include "agent/jvm/features/runtime/gc_writer.hpp"

namespace tailfin::jvm {

// What the JVM's counters showed around the pauses of one safepoint. They are exact, while the log
// has whole megabytes.
struct GaugedHeap {
  std::optional<int64_t> used_before = {}, used_after = {};
  int64_t committed_before = 0, committed_after = 0;
  int64_t tenuring_threshold = 0;
};

class LoggedCollections {
 public:
  LoggedCollections(const GcWriter& writer, Collector collector)
      : writer_(writer), collector_(collector) {}

  // The tags that it needs, as -Xlog takes them.
  std::string_view selection() const;

  void TakeSafepoint(int64_t time, SafepointTimes times, const GaugedHeap& heap);
  // `committed` is the size of the heap, for a line that does not give it.
  void TakeLine(int64_t time, const GcLogLine& line, int64_t committed);

 private:
  struct Pause {
    uint32_t id;
    std::string title;
    Span span;
    std::optional<HeapUse> before, after;
  };
  struct Stall {
    int64_t from;
    std::string thread;
  };

  void TakeLineWithoutId(int64_t time, const GcLogLine& line);
  void TakeCriticalSectionLine(int64_t time, std::string_view line);
  void TakeCycleLine(int64_t time, const GcLogLine& line, int64_t committed);
  void WriteWholeCollection(const Pause& pause, int64_t tenuring_threshold);
  void AddToCycle(const Pause& pause);
  void TellOfExaminedHeap(const Collection& cycle) const;
  Collection& CycleWith(uint32_t id, int64_t start);
  void EndCycle(uint32_t id, int64_t time);

  const GcWriter& writer_;
  const Collector collector_;
  std::vector<Pause> pauses_;       // Of the safepoint that has not ended yet.
  std::vector<Collection> cycles_;  // Those that run. ZGC can have a minor one during a major.
  std::string next_cause_;          // Of the cycle that is about to begin.
  std::optional<HeapUse> heap_before_cycle_;  // The same, under G1.
  std::optional<Stall> failed_allocation_;    // Under Shenandoah, until a collection makes room.
  bool is_collection_held_up_ = false;        // By a JNI critical section.
  std::vector<Stall> held_up_threads_;
};

}  // namespace tailfin::jvm
