#include "agent/jvm/features/runtime/gc_events.hpp"

#include <pthread.h>

#include <new>
#include <utility>

#include "agent/jvm/features/runtime/counted_pauses.hpp"
#include "agent/jvm/features/runtime/heap_gauge.hpp"
#include "agent/jvm/features/runtime/log_tap.hpp"
#include "agent/jvm/features/runtime/pacing.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

void ReportLackOfLog(std::string_view cause) {
  ReportLater(std::string("`gc` lacks allocation stalls, takes each pause for a collection, and "
                          "counts the time to reach other safepoints too, because ")
                  .append(cause));
}

// The events come from the JVM's log. JVMTI's callbacks add exact figures for the heap, and take
// over where there is no log.
class GcEvents final : public LogReceiver {
 public:
  GcWriter& writer() { return writer_; }

  void Start(const DiagnosticCommands& commands) {
    has_log_ = vm.version > 8 && TapLog(commands, logged_.selection(), *this);
    if (!has_log_) {
      ReportLackOfLog(vm.version == 8 ? "JDK 8 has no log that an agent can read"
                                      : "the JVM's log cannot be read without the module "
                                        "jdk.management; add it to the runtime image");
    }
    if (collector_.family == Collector::kShenandoah && !WatchPacing(writer_)) {
      ReportLater(
          "`gc` lacks the time for which Shenandoah paces threads; this JVM does not show it");
    }
  }

  void StartPause() {
    pause_thread_ = pthread_self();
    // One safepoint can have several pauses.
    if (!has_log_ || !gauged_.used_before) {
      gauged_.used_before = gauge_.UsedBeforePause();
      gauged_.committed_before = gauge_.Committed();
    }
    counted_.Start();
  }

  void EndPause() {
    gauged_.used_after = gauge_.UsedAfterPause();
    gauged_.committed_after = gauge_.Committed();
    gauged_.tenuring_threshold = tenuring_threshold_.Number();
    if (has_lost_log_.exchange(false))
      ReportLackOfLog("`jcmd VM.log` has turned the JVM's log off");
    counted_.End(gauged_, !has_log_);
  }

  void TakeLine(int64_t time, std::string_view line) override {
    if (!has_log_) return;
    const std::optional<SafepointTimes> safepoint = ParseSafepointLine(line);
    if (!safepoint) return logged_.TakeLine(time, GcLogLine(line), gauge_.Committed());
    // Under -Xlog:async the line comes on another thread, and the gauged figures may be of a later
    // pause by then.
    GaugedHeap heap{.tenuring_threshold = tenuring_threshold_.Number()};
    if (pthread_self() == pause_thread_) heap = std::exchange(gauged_, {});
    logged_.TakeSafepoint(time, *safepoint, heap);
  }

  // A JVM that ends closes its log too, and then no pause follows to report it.
  void OnClosed() override { has_lost_log_ = has_log_.exchange(false); }

 private:
  const Collector collector_ = Collector::OfThisJvm();
  const HeapGauge gauge_;
  const PerfCounter tenuring_threshold_ = PerfCounter::Find("sun.gc.policy.tenuringThreshold");
  GcWriter writer_;
  LoggedCollections logged_{writer_, collector_};  // The tap gives it one line at a time.
  // Only the VM's own thread uses these two.
  CountedPauses counted_{writer_, collector_};
  GaugedHeap gauged_;
  // None of these guards data.
  std::atomic<pthread_t> pause_thread_{0};
  std::atomic<bool> has_log_{false}, has_lost_log_{false};
};

GcEvents* gc_events;  // Set before any of the callbacks can come. Null in a JVM that is unknown.

}  // namespace

bool StartGcEvents(const DiagnosticCommands& commands) {
  gc_events = new (std::nothrow) GcEvents;
  if (gc_events == nullptr || !gc_events->writer().has_types()) return false;
  gc_events->Start(commands);
  return true;
}

void JNICALL OnPauseStart(jvmtiEnv* /*jvmti*/) { gc_events->StartPause(); }

void JNICALL OnPauseEnd(jvmtiEnv* /*jvmti*/) {
  const agent::ErrnoKept errno_kept;
  gc_events->EndPause();
}

void LeaveGcEventsToJfr(bool leaves) {
  if (gc_events != nullptr) gc_events->writer().LeaveToJfr(leaves);
}

}  // namespace tailfin::jvm
