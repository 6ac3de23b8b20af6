// Writes the events about the collector. Any thread may use it.
#pragma once

#include <atomic>
#include <optional>
#include <string_view>

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/jvm_imports.hpp"

namespace tailfin::jvm {

// In nanoseconds on the steady clock.
struct Span {
  int64_t from = 0;
  int64_t to = 0;

  int64_t length() const { return to - from; }
};

struct HeapUse {
  int64_t used = 0;
  int64_t committed = 0;
};

struct Collection {
  enum class Generation { kYoung, kOld, kNone };

  uint32_t id = 0;
  std::string_view collector = {};  // As JFR names it.
  std::string cause = {};
  Generation generation = Generation::kNone;  // JFR has none for ZGC and Shenandoah.
  Span span = {};
  int64_t sum_of_pauses = 0;
  int64_t longest_pause = 0;
  int64_t tenuring_threshold = 0;
  std::optional<HeapUse> before = {}, after = {};
};

class GcWriter {
 public:
  bool has_types() const;

  void WriteCollection(const Collection& collection) const;
  void WritePause(uint32_t id, std::string_view name, Span span) const;
  // From the moment at which the JVM asked its threads to stop, until they all ran again.
  void WriteSafepoint(uint32_t id, Span span, int64_t time_to_safepoint) const;
  void WriteStall(std::string_view kind, std::string_view thread, Span span) const;
  // Tests the triggers on `gc`, as the last two do.
  static void TestHold(Span span);

  wire::Ticks TicksAt(int64_t time) const {
    return TicksAt(time, wire::ReadBoth(clock_, CLOCK_MONOTONIC));
  }

  // Collections and pauses that begin from now on are, or are no longer, left to JFR.
  void LeaveToJfr(bool leaves);

 private:
  wire::Ticks TicksAt(int64_t time, wire::ClockReading now) const;
  void Write(agent::EventType* type, Span span, std::initializer_list<agent::Value> values) const;
  bool IsLeftToJfr(Span span) const { return span.from >= jfr_from_ && span.to < jfr_until_; }

  using Kind = wire::FieldKind;
  using Unit = wire::Unit;

  agent::EventType* const collection_ =
      agent::RegisterType({"jdk.GarbageCollection", "Garbage Collection", wire::kHasDuration},
                          {{"gcId", Kind::kUnsignedInt},
                           {"name", Kind::kString},
                           {"cause", Kind::kString},
                           {"sumOfPauses", Kind::kLong, Unit::kNanoseconds},
                           {"longestPause", Kind::kLong, Unit::kNanoseconds}});
  agent::EventType* const young_ = agent::RegisterType(
      {"jdk.YoungGarbageCollection", "Young Garbage Collection", wire::kHasDuration},
      {{"gcId", Kind::kUnsignedInt}, {"tenuringThreshold", Kind::kUnsignedInt}});
  agent::EventType* const old_ = agent::RegisterType(
      {"jdk.OldGarbageCollection", "Old Garbage Collection", wire::kHasDuration},
      {{"gcId", Kind::kUnsignedInt}});
  agent::EventType* const pause_ =
      agent::RegisterType({"jdk.GCPhasePause", "GC Phase Pause", wire::kHasDuration},
                          {{"gcId", Kind::kUnsignedInt}, {"name", Kind::kString}});
  agent::EventType* const heap_summary_ =
      agent::RegisterType({"jdk.GCHeapSummary", "Heap Summary"},
                          {{"gcId", Kind::kUnsignedInt},
                           {"when", Kind::kString},
                           {"heapUsed", Kind::kUnsignedLong, Unit::kBytes},
                           {"heapCommitted", Kind::kUnsignedLong, Unit::kBytes}});
  agent::EventType* const safepoint_ = agent::RegisterType(
      {"tailfin.GCSafepoint", "GC Safepoint", wire::kHasDuration},
      {{"gcId", Kind::kUnsignedInt}, {"timeToSafepoint", Kind::kLong, Unit::kNanoseconds}});
  agent::EventType* const stall_ =
      agent::RegisterType({"tailfin.GCStall", "GC Stall", wire::kHasDuration},
                          {{"kind", Kind::kString}, {"threadName", Kind::kString}});

  const int64_t largest_heap_ = AskLargestHeap();
  const wire::ClockKind clock_ = agent::Stream::Clock();
  const wire::ClockReading origin_ = wire::ReadBoth(clock_, CLOCK_MONOTONIC);
  std::atomic<int64_t> jfr_from_{0}, jfr_until_{0};  // They guard no data.
};

}  // namespace tailfin::jvm
