#include "agent/jvm/features/runtime/gc_events.hpp"

#include <array>
#include <new>
#include <numeric>
#include <utility>

#include "agent/core/writer.hpp"
#include "agent/jvm/features/runtime/heap_gauge.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using agent::Number;
using agent::RegisterType;
using agent::Text;
using wire::FieldKind;
using wire::Unit;

constexpr size_t kCollectors = 3;
constexpr size_t kYoung = 0, kFull = 1, kConcurrent = 2;
using CollectorNames = std::array<std::string_view, kCollectors>;

// As JFR names them, in the order of the JVM's counters.
CollectorNames NameCollectors() {
  if (IsVmFlagOn("UseG1GC")) return {"G1New", "G1Full", "G1Old"};
  if (IsVmFlagOn("UseParallelGC")) return {"ParallelScavenge", "ParallelOld", "ParallelOld"};
  if (IsVmFlagOn("UseConcMarkSweepGC")) {
    return {"ParNew", "ConcurrentMarkSweep", "ConcurrentMarkSweep"};
  }
  if (IsVmFlagOn("UseShenandoahGC")) return {"Shenandoah", "Shenandoah", "Shenandoah"};
  if (!IsVmFlagOn("UseZGC")) return {"DefNew", "SerialOld", "SerialOld"};
  if (vm.version > 23 || IsVmFlagOn("ZGenerational")) return {"ZGC Minor", "", "ZGC Major"};
  return {"Z", "Z", "Z"};
}

// Pauses come one at a time, on the VM's own thread.
class Pauses {
 public:
  bool has_types() const { return collection_ && young_ && old_ && pause_ && heap_summary_; }

  void Start() {
    for (size_t index = 0; index < kCollectors; ++index)
      runs_before_[index] = runs_[index].Number();
    // As far as the counters tell, the id is the one that the JVM's log and JFR give.
    next_id_ = std::max(next_id_, std::reduce(runs_before_.begin(), runs_before_.end()));
    used_before_ = heap_.UsedBeforePause();
    committed_before_ = heap_.Committed();
    start_nanos_ = wire::SteadyNow();
    start_ = wire::ReadTicks(clock_);
  }

  void End() {
    if (start_ == 0) return;
    const agent::Circumstances span{std::exchange(start_, 0), wire::ReadTicks(clock_)};
    const agent::Value length = Number(wire::SteadyNow() - start_nanos_);
    const agent::Value id = Number(static_cast<uint32_t>(next_id_++));
    agent::Writer writer;
    if (!writer) return;
    const std::optional<size_t> index = CollectorThatRan();
    const std::string_view collector = Name(index);
    const agent::Value collection[] = {id, Text(collector), Text(Cause(collector)), length, length};
    const agent::Value pause[] = {id, Text("GC Pause")};
    const auto summarize = [&](wire::Ticks time, std::string_view when, std::optional<int64_t> used,
                               int64_t committed) {
      const agent::Value values[] = {id, Text(when), Number(used.value_or(0)), Number(committed)};
      if (used) writer.Emit(*heap_summary_, {time}, values);
    };
    summarize(span.start, "Before GC", used_before_, committed_before_);
    writer.Emit(*collection_, span, collection);
    if (index && has_generations_) {
      const agent::Value generation[] = {id, Number(tenuring_threshold_.Number())};
      writer.Emit(index == kYoung ? *young_ : *old_, span, generation);
    }
    writer.Emit(*pause_, span, pause);
    summarize(span.end, "After GC", heap_.UsedAfterPause(), heap_.Committed());
  }

 private:
  // A young collection that fails goes on as a full one.
  std::optional<size_t> CollectorThatRan() const {
    for (const size_t index : {kFull, kConcurrent, kYoung}) {
      if (runs_[index].Number() != runs_before_[index]) return index;
    }
    return std::nullopt;
  }

  std::string_view Name(std::optional<size_t> index) const {
    return index || names_[kYoung] == names_[kFull] ? names_[index.value_or(kYoung)] : "N/A";
  }

  // Most collectors have put the cause aside by now. The pauses of G1's concurrent cycle have none.
  std::string_view Cause(std::string_view collector) const {
    if (!cause_) return "Unknown GCCause";
    return cause_.Text() != "No GC" || collector == "G1Old" ? cause_.Text() : last_cause_.Text();
  }

  agent::EventType* const collection_ =
      RegisterType({"jdk.GarbageCollection", "Garbage Collection", wire::kHasDuration},
                   {{"gcId", FieldKind::kUnsignedInt},
                    {"name", FieldKind::kString},
                    {"cause", FieldKind::kString},
                    {"sumOfPauses", FieldKind::kLong, Unit::kNanoseconds},
                    {"longestPause", FieldKind::kLong, Unit::kNanoseconds}});
  agent::EventType* const young_ = RegisterType(
      {"jdk.YoungGarbageCollection", "Young Garbage Collection", wire::kHasDuration},
      {{"gcId", FieldKind::kUnsignedInt}, {"tenuringThreshold", FieldKind::kUnsignedInt}});
  agent::EventType* const old_ =
      RegisterType({"jdk.OldGarbageCollection", "Old Garbage Collection", wire::kHasDuration},
                   {{"gcId", FieldKind::kUnsignedInt}});
  agent::EventType* const pause_ =
      RegisterType({"jdk.GCPhasePause", "GC Phase Pause", wire::kHasDuration},
                   {{"gcId", FieldKind::kUnsignedInt}, {"name", FieldKind::kString}});
  agent::EventType* const heap_summary_ =
      RegisterType({"jdk.GCHeapSummary", "Heap Summary"},
                   {{"gcId", FieldKind::kUnsignedInt},
                    {"when", FieldKind::kString},
                    {"heapUsed", FieldKind::kUnsignedLong, Unit::kBytes},
                    {"heapCommitted", FieldKind::kUnsignedLong, Unit::kBytes}});

  const wire::ClockKind clock_ = agent::Stream::Clock();
  const HeapGauge heap_;
  const CollectorNames names_ = NameCollectors();
  // JFR has the two events for the others only.
  const bool has_generations_ = !IsVmFlagOn("UseZGC") && !IsVmFlagOn("UseShenandoahGC");
  const std::array<PerfCounter, kCollectors> runs_{
      PerfCounter::Find("sun.gc.collector.0.invocations"),
      PerfCounter::Find("sun.gc.collector.1.invocations"),
      PerfCounter::Find("sun.gc.collector.2.invocations")};
  const PerfCounter tenuring_threshold_ = PerfCounter::Find("sun.gc.policy.tenuringThreshold");
  const PerfCounter cause_ = PerfCounter::Find("sun.gc.cause");
  const PerfCounter last_cause_ = PerfCounter::Find("sun.gc.lastCause");

  int64_t next_id_ = 0;
  wire::Ticks start_ = 0;  // 0 unless a pause is being timed.
  int64_t start_nanos_ = 0;
  std::array<int64_t, kCollectors> runs_before_{};
  std::optional<int64_t> used_before_;
  int64_t committed_before_ = 0;
};

Pauses* pauses;
constinit std::atomic<bool> is_left_to_jfr{false};  // It guards no data.

}  // namespace

bool InitializeGcEvents() {
  pauses = new (std::nothrow) Pauses;
  return pauses != nullptr && pauses->has_types();
}

void JNICALL OnPauseStart(jvmtiEnv* /*jvmti*/) {
  if (!is_left_to_jfr) pauses->Start();
}

void JNICALL OnPauseEnd(jvmtiEnv* /*jvmti*/) {
  const agent::ErrnoKept errno_kept;
  pauses->End();
}

void LeaveGcEventsToJfr(bool leaves) { is_left_to_jfr = leaves; }

}  // namespace tailfin::jvm
