#include "agent/jvm/features/heap/heap_sampler.hpp"

#include <jvmti.h>

#include <mutex>

#include "agent/core/agent.hpp"
#include "agent/core/allocations.hpp"
#include "agent/jvm/features/heap/heap_growth.hpp"
#include "agent/jvm/features/heap/sample_weights.hpp"
#include "agent/jvm/features/heap/survivors.hpp"
#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/object_class.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using agent::AllocationSettings;

constexpr int kPatienceSeconds = 10;

// Want stores `wanted` and then loads `joined`; Join does the reverse, so one sees the other.
constinit std::atomic<AllocationSettings> wanted{};
constinit std::atomic<JavaVM*> joined{nullptr};

// Whether the heap's growth, and no setting, has made the last change. It is stored before
// `wanted`.
constinit std::atomic<bool> is_unasked{false};

constinit std::mutex applying;  // Guards the next three.
jvmtiEnv* environment;          // Never disposed of, since a callback may still be using it.
bool has_capability;            // Only while sampling: one agent at a time can have it.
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

jvmtiCapabilities SamplingCapability() {
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_sampled_object_alloc_events = 1;
  return capabilities;
}

void Switch(jvmtiEvent event, bool on) {
  environment->SetEventNotificationMode(on ? JVMTI_ENABLE : JVMTI_DISABLE, event, nullptr);
}

const char* Acquire() {
  if (void* untyped = nullptr; environment == nullptr) {
    if (joined.load()->GetEnv(&untyped, JVMTI_VERSION_11) != JNI_OK) {
      return "--alloc and --leaks leave out the Java heap: they need JDK 11 or later";
    }
    environment = static_cast<jvmtiEnv*>(untyped);
    jvmtiCapabilities capabilities{};
    capabilities.can_generate_garbage_collection_events = 1;
    environment->AddCapabilities(&capabilities);
    jvmtiEventCallbacks callbacks{};
    callbacks.SampledObjectAlloc = OnSample;
    callbacks.GarbageCollectionFinish = OnPauseEnd;
    environment->SetEventCallbacks(&callbacks, sizeof callbacks);
  }
  const jvmtiCapabilities capabilities = SamplingCapability();
  has_capability = environment->AddCapabilities(&capabilities) == JVMTI_ERROR_NONE;
  return has_capability
             ? nullptr
             : "--alloc and --leaks leave out the Java heap: another agent samples it, and the JVM "
               "allows only one; remove that profiler";
}

void Apply(JNIEnv* jni) {
  const std::lock_guard lock(applying);
  const AllocationSettings settings = wanted;
  if (settings.interval != 0 && !has_capability && (problem = Acquire()) != nullptr) {
    return agent::WakeLink();
  }
  if (environment == nullptr) return;
  if (std::exchange(is_watching, settings.watches_leaks) != is_watching) {
    is_watching ? StartWatchingObjects() : StopWatchingObjects(jni, is_unasked);
  }
  Switch(JVMTI_EVENT_GARBAGE_COLLECTION_FINISH, is_watching);
  if (!has_capability) return;
  if (settings.interval != 0) {
    environment->SetHeapSamplingInterval(PrepareSampleWeights(settings.interval));
  }
  Switch(JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, settings.interval != 0);
  if (settings.interval != 0) return;
  const jvmtiCapabilities capabilities = SamplingCapability();
  environment->RelinquishCapabilities(&capabilities);
  has_capability = false;
}

constinit Job apply(Apply);

class HeapSampler final : public Feature {
 public:
  void Join(JavaVM* java, JNIEnv* jni) override {
    // Generational ZGC frees a watched object only in a major collection. Once the heap is this
    // full, it makes one after the other in any case.
    const bool is_generational_zgc =
        IsVmFlagOn("UseZGC") && (vm.version > 23 || IsVmFlagOn("ZGenerational"));
    if (const std::lock_guard lock(growth_mutex_); is_generational_zgc) growth_ = HeapGrowth(0.7);
    joined = java;
    Apply(jni);
    if (const char* const message = problem.exchange(nullptr)) ReportLater(message);
  }

  void Configure(const settings::Settings& settings) override {
    asked_ = AllocationSettings::Of(settings, wire::Heap::kJava);
    follows_growth_ = settings.leaks_when_growing;
    Want(Combine());
  }
  void Tick() override {
    if (const AllocationSettings settings = Combine();
        wanted.load() != settings && joined != nullptr) {
      is_unasked = true;
      wanted = settings;
      apply.Post();
    }
    if (const char* const message = problem.exchange(nullptr)) agent::Notify(message);
  }
  void OnThreadStarted() override { CountBytesOfNewThread(); }
  void OnThreadEnding() override {
    if (const int32_t interval = wanted.load().interval) SettleBytesOfEndingThread(interval);
  }
  void OnHeapExamined(wire::Ticks time) override { FindSurvivorsOfCycle(time); }
  void OnHeapCollected(double share) override {
    const std::lock_guard lock(growth_mutex_);
    const HeapGrowth::Stage stage = growth_.Note(share, wire::SteadyNow());
    if (stage_.exchange(stage) != stage) agent::WakeLink();
  }
  void Stop() override { Want({}); }
  void ForgetParent() override {
    joined = nullptr;
    stage_ = HeapGrowth::Stage::kCalm;
  }

 private:
  // What was asked for, and what the heap's growth calls for.
  AllocationSettings Combine() const {
    const HeapGrowth::Stage stage = follows_growth_ ? stage_.load() : HeapGrowth::Stage::kCalm;
    if (stage == HeapGrowth::Stage::kCalm || !agent::OpenLiveTable(wire::Heap::kJava))
      return asked_;
    const bool adds_samples = asked_.interval == 0 && stage == HeapGrowth::Stage::kGrowing;
    return {adds_samples ? agent::kIntervalForLeaks : asked_.interval, asked_.records, true};
  }

  static void Want(AllocationSettings settings) {
    is_unasked = false;
    if (wanted.exchange(settings) == settings || joined == nullptr) return;
    // Not left to the worker, which cannot run in a JVM that is out of memory.
    if (!settings.watches_leaks) FreezeSurvivors();
    if (!apply.RunAndWait(kPatienceSeconds)) {
      agent::Notify("the JVM is busy; the change to --alloc or --leaks applies once it answers");
    }
    if (const char* const message = problem.exchange(nullptr)) agent::Notify(message);
  }

  // The link thread's own.
  AllocationSettings asked_;
  bool follows_growth_ = false;

  std::mutex growth_mutex_;  // Guards the next.
  HeapGrowth growth_{0.45};
  // OnHeapCollected stores it for the link thread. It guards no data.
  std::atomic<HeapGrowth::Stage> stage_{HeapGrowth::Stage::kCalm};
};

constinit HeapSampler sampler;

}  // namespace

Feature& JavaHeapSampler() { return sampler; }

}  // namespace tailfin::jvm
