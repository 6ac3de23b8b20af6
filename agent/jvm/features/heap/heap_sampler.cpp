#include "agent/jvm/features/heap/heap_sampler.hpp"

#include <jvmti.h>

#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/jvm/features/heap/sample_weights.hpp"
#include "agent/jvm/features/heap/survivors.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/object_class.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using agent::AllocationSettings;

constexpr int kPatienceSeconds = 10;

// Want stores `wanted` and then loads `joined`; Join does the reverse, so one sees the other.
constinit std::atomic<AllocationSettings> wanted{};
constinit std::atomic<JavaVM*> joined{nullptr};

constinit std::mutex applying;  // Guards the next two.
jvmtiEnv* environment;          // Only while sampling: one agent at a time can have the capability.
bool is_watching;
// What Apply could not do, for the link thread to take.
constinit std::atomic<const char*> problem{nullptr};

// Gives a reference that is no longer needed, or an empty one.
WeakObject Record(AllocationSettings settings, const ObjectClass& klass, uint64_t size,
                  uint64_t weight, WeakObject reference) {
  agent::Writer writer;
  if (!writer || !writer.IsThreadOn()) return reference;
  wire::SampledObject object{writer.Now(), 0, TakeStackWith(writer, WalkJavaCaller, nullptr),
                             klass.Use(writer), size};
  const bool is_watched = RecordAllocation(writer, settings, object, weight);
  return is_watched && reference ? WatchObject(reference, object, weight) : reference;
}

// Any JNI call can wait for a pause, so none is made inside the write.
void JNICALL OnSample(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread, jobject object, jclass mirror,
                      jlong size) {
  const AllocationSettings settings = wanted;
  if (settings.interval == 0) return;
  const agent::ErrnoKept errno_kept;
  const uint64_t weight = WeighReportedObject(size, settings.interval);
  if (weight == 0) return;
  const RunningThreadScope running(jni, thread);
  const ObjectClass klass(jvmti, jni, mirror);
  const WeakObject reference =
      settings.watches_leaks ? WeakObject(jni, object, size) : WeakObject();
  Record(settings, klass, size, weight, reference).Release(jni);
}

void JNICALL OnPauseEnd(jvmtiEnv* /*jvmti*/) { FindSurvivors(); }

jvmtiCapabilities Capabilities() {
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_sampled_object_alloc_events = 1;
  capabilities.can_generate_garbage_collection_events = 1;
  return capabilities;
}

void Switch(jvmtiEvent event, bool on) {
  environment->SetEventNotificationMode(on ? JVMTI_ENABLE : JVMTI_DISABLE, event, nullptr);
}

// The environment is never disposed of, since a callback may still be using it.
const char* Acquire() {
  static constinit void* untyped = nullptr;
  if (untyped == nullptr && joined.load()->GetEnv(&untyped, JVMTI_VERSION_11) != JNI_OK) {
    return "--alloc and --leaks leave out the Java heap: they need JDK 11 or later";
  }
  auto* const jvmti = static_cast<jvmtiEnv*>(untyped);
  const jvmtiCapabilities capabilities = Capabilities();
  if (jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE) {
    return "--alloc and --leaks leave out the Java heap: another agent samples it, and the JVM "
           "allows only one; remove that profiler";
  }
  jvmtiEventCallbacks callbacks{};
  callbacks.SampledObjectAlloc = OnSample;
  callbacks.GarbageCollectionFinish = OnPauseEnd;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  environment = jvmti;
  return nullptr;
}

void Apply(JNIEnv* jni) {
  const std::lock_guard lock(applying);
  const AllocationSettings settings = wanted;
  if (environment == nullptr && (settings.interval == 0 || (problem = Acquire()) != nullptr))
    return;
  if (std::exchange(is_watching, settings.watches_leaks) != is_watching) {
    is_watching ? StartWatchingObjects() : StopWatchingObjects(jni);
  }
  if (settings.interval != 0) {
    environment->SetHeapSamplingInterval(PrepareSampleWeights(settings.interval));
  }
  Switch(JVMTI_EVENT_GARBAGE_COLLECTION_FINISH, is_watching);
  Switch(JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, settings.interval != 0);
  if (settings.interval != 0) return;
  const jvmtiCapabilities capabilities = Capabilities();
  std::exchange(environment, nullptr)->RelinquishCapabilities(&capabilities);
}

constinit Job apply(Apply);

class HeapSampler final : public Feature {
 public:
  void Join(JavaVM* java, JNIEnv* jni) override {
    joined = java;
    Apply(jni);
    if (const char* const message = problem.exchange(nullptr)) ReportLater(message);
  }

  void Configure(const settings::Settings& settings) override {
    Want(AllocationSettings::Of(settings, wire::Heap::kJava));
  }
  void OnThreadStarted() override { CountBytesOfNewThread(); }
  void OnThreadEnding() override {
    if (const int32_t interval = wanted.load().interval) SettleBytesOfEndingThread(interval);
  }
  void OnHeapExamined(wire::Ticks time) override { FindSurvivorsOfCycle(time); }
  void Stop() override { Want({}); }
  void ForgetParent() override { joined = nullptr; }

 private:
  static void Want(AllocationSettings settings) {
    if (wanted.exchange(settings) == settings || joined == nullptr) return;
    // Not left to the worker, which cannot run in a JVM that is out of memory.
    if (!settings.watches_leaks) FreezeSurvivors();
    if (!apply.RunAndWait(kPatienceSeconds)) {
      agent::Notify("the JVM is busy; the change to --alloc or --leaks applies once it answers");
    }
    if (const char* const message = problem.exchange(nullptr)) agent::Notify(message);
  }
};

constinit HeapSampler sampler;

}  // namespace

Feature& JavaHeapSampler() { return sampler; }

}  // namespace tailfin::jvm
