#include "agent/jvm/features/runtime/runtime_events.hpp"

#include "agent/core/agent.hpp"
#include "agent/jvm/features/runtime/exhaustion_log.hpp"
#include "agent/jvm/features/runtime/flag_events.hpp"
#include "agent/jvm/features/runtime/gc_events.hpp"
#include "agent/jvm/features/runtime/out_of_memory.hpp"
#include "agent/jvm/features/runtime/statistics.hpp"
#include "agent/jvm/features/runtime/thread_events.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_events.hpp"

namespace tailfin::jvm {
namespace {

// StartCallbacks stores it with release, for the link thread. Null in a forked child.
constinit std::atomic<const Statistics*> statistics{nullptr};

void JNICALL OnVmEnding(jvmtiEnv* /*jvmti*/, JNIEnv* /*jni*/) {
  NoteOrderlyEnd();
  ForEachFeature([](Feature& feature) { feature.OnVmDeath(); });
  const Statistics* const totals = statistics;
  agent::Writer writer;
  if (writer && totals != nullptr) totals->Emit(writer);
}

void StartCallbacks(JavaVM* java, JNIEnv* jni) {
  statistics = new Statistics;
  agent::WakeLink();
  jvmtiEnv* const jvmti = NewEnvironment(java);
  if (jvmti == nullptr) return;
  WatchOutOfMemory(jni);

  const DiagnosticCommands commands(jvmti, jni);
  const bool is_log_silenced = SilenceExhaustionLog(commands);
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_garbage_collection_events = StartGcEvents(commands);
  capabilities.can_generate_resource_exhaustion_heap_events = 1;
  capabilities.can_generate_resource_exhaustion_threads_events = 1;
  jvmti->AddCapabilities(&capabilities);
  jvmtiEventCallbacks callbacks{};
  callbacks.GarbageCollectionStart = OnPauseStart;
  callbacks.GarbageCollectionFinish = OnPauseEnd;
  callbacks.ResourceExhausted = OnExhausted;
  callbacks.VMDeath = OnVmEnding;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  for (const jvmtiEvent event : {JVMTI_EVENT_GARBAGE_COLLECTION_FINISH,
                                 JVMTI_EVENT_GARBAGE_COLLECTION_START, JVMTI_EVENT_VM_DEATH}) {
    jvmti->SetEventNotificationMode(JVMTI_ENABLE, event, nullptr);
  }
  if (is_log_silenced) {
    jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_RESOURCE_EXHAUSTED, nullptr);
  } else {
    ReportLater(
        "an OutOfMemoryError is not recorded, since this JVM would print a line at each; "
        "add the module jdk.management to its runtime image");
  }
}

class Runtime final : public Feature {
 public:
  void Join(JavaVM* java, JNIEnv* jni) override { StartCallbacks(java, jni); }
  void OnThreadStarted() override { EmitThreadStart(); }
  void OnThreadEnding() override { EmitThreadEnd(); }

  void Configure(const settings::Settings& /*settings*/) override { Tick(); }
  void Stop() override { tag_ = 0; }
  void ForgetParent() override { statistics = nullptr; }

  // Gives each chunk the flags and the totals, and the totals again each second while they grow.
  void Tick() override {
    constexpr int64_t kPeriod = 1'000'000'000;
    const Statistics* const totals = statistics;
    if (totals == nullptr) return;
    // A signal handler's Writer never waits for room, and neither may the link thread.
    agent::Writer writer(agent::Context::kSignalHandler);
    if (!writer) return;
    const int64_t now = wire::SteadyNow();
    const int64_t progress = totals->Progress();
    bool is_due = now - emitted_at_ >= kPeriod && progress != progress_;
    writer.Use(tag_, [&] {
      EmitFlags(writer);
      is_due = true;
    });
    if (!is_due) return;
    totals->Emit(writer);
    emitted_at_ = now;
    progress_ = progress;
  }

 private:
  agent::Tag tag_{0};
  int64_t emitted_at_ = 0;
  int64_t progress_ = 0;
};

constinit Runtime runtime;

}  // namespace

Feature& RuntimeEvents() { return runtime; }

}  // namespace tailfin::jvm
