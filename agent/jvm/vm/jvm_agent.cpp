// The ways into a JVM. All end in Join, in the live phase, so one that was attached to is recorded
// just like one that started with the agent. Once joined, classes and threads stay tracked.
#include "agent/jvm/vm/jvm_agent.hpp"

#include <dlfcn.h>
#include <jvmti.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "agent/jvm/vm/class_table.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/feature.hpp"
#include "agent/jvm/vm/identity_hashes.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/thread_objects.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "agent/levels/level.hpp"
#include "agent/platform/signal_mask.hpp"
#include "common/process/sandbox/call_trial.hpp"

namespace tailfin::jvm {
namespace {

// The first way in to set it does the work; it guards no data.
constinit std::atomic<bool> is_claimed{false};
constinit std::atomic<bool> has_joined_at_start{false};  // Guards no data.

JNIEnv* CurrentJni(JavaVM* java) {
  void* jni = nullptr;
  java->GetEnv(&jni, JNI_VERSION_1_6);
  return static_cast<JNIEnv*>(jni);
}

bool EnableCallbacks(jvmtiEnv* jvmti) {
  jvmtiEventCallbacks callbacks{};
  callbacks.ClassPrepare = OnClassPrepare;
  callbacks.ThreadStart = OnThreadStart;
  callbacks.ThreadEnd = OnThreadEnd;
  callbacks.GarbageCollectionStart = OnObjectsMayMove;
  callbacks.GarbageCollectionFinish = OnObjectsHaveMoved;
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_garbage_collection_events = 1;
  bool enabled = jvmti->AddCapabilities(&capabilities) == JVMTI_ERROR_NONE &&
                 jvmti->SetEventCallbacks(&callbacks, sizeof callbacks) == JVMTI_ERROR_NONE;
  for (const jvmtiEvent event :
       {JVMTI_EVENT_CLASS_PREPARE, JVMTI_EVENT_THREAD_END, JVMTI_EVENT_THREAD_START,
        JVMTI_EVENT_GARBAGE_COLLECTION_FINISH, JVMTI_EVENT_GARBAGE_COLLECTION_START}) {
    enabled = enabled &&
              jvmti->SetEventNotificationMode(JVMTI_ENABLE, event, nullptr) == JVMTI_ERROR_NONE;
  }
  return enabled;
}

bool StartTracking(jvmtiEnv* jvmti, JNIEnv* jni) {
  const void* const inside_vm = reinterpret_cast<const void*>(jvmti->functions->GetPhase);
  Dl_info library{};
  void* const libjvm = dladdr(inside_vm, &library) != 0
                           ? dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                           : nullptr;
  if (libjvm == nullptr || !ReadVmLayout(libjvm) || !InitializeUnsafe(jni) ||
      !InitializeClassTable(jni) || !InitializeJavaThreads(jvmti, jni) || !EnableCallbacks(jvmti)) {
    return false;
  }
  // Without it, compiled code knows its inlined methods and lines only at calls and safepoints.
  SetVmFlag("DebugNonSafepoints", true);
  // That option makes the JVM print a warning when its signal handlers change.
  if (!IsVmFlagOn("CheckJNICalls")) InstallFaultGuard();
  TrackRunningThreads(jvmti, jni);
  TrackLoadedClasses(jvmti, jni);
  StartWalkingJavaStacks(inside_vm);
  StartReadingThreadObjects(jvmti, jni);
  FindMountedThreadsInSamples();
  return true;
}

void Join(jvmtiEnv* jvmti, JNIEnv* jni) {
  const agent::ErrnoKept errno_kept;
  const LocalFrame references(jni);
  InitializeVirtualThreads(jni);
  const bool is_tracked = StartTracking(jvmti, jni);
  DescribeJvm(jvmti, is_tracked);
  JavaVM* java = nullptr;
  if (jni->GetJavaVM(&java) != JNI_OK) return;
  StartWorker(java);
  std::optional<IdentityHashesKept> hashes_kept;
  if (is_tracked) hashes_kept.emplace(jvmti, jni);
  ForEachFeature([&](Feature& feature) {
    if (is_tracked || !feature.NeedsInternals()) feature.Join(java, jni);
  });
}

void JNICALL OnVmInit(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  has_joined_at_start = true;
  Join(jvmti, jni);
  if (thread != nullptr && CurrentJavaThread() != nullptr) OnThreadStart(jvmti, jni, thread);
  EmitVmInit();
}

// Up to JDK 22, the first change of any class discards all compiled code, unless an agent had a
// capability before the first compilation. The compilers note the same dependencies either way,
// since the events of the collector take a capability later. JDK 8 would give up its class archive.
void KeepCodeAtFirstChange(jvmtiEnv* jvmti) {
  jint version = 0;
  jvmti->GetVersionNumber(&version);
  const jint major = (version & JVMTI_VERSION_MASK_MAJOR) >> JVMTI_VERSION_SHIFT_MAJOR;
  if (major < 11 || major > 22) return;
  jvmtiCapabilities capabilities{};
  capabilities.can_redefine_classes = 1;
  jvmti->AddCapabilities(&capabilities);
}

// Some JDKs load an agent before they have finished starting, and give it no environment yet.
jvmtiEnv* AwaitEnvironment(JavaVM* java) {
  constexpr int kMostMilliseconds = 20'000;
  for (int waited = 0; waited < kMostMilliseconds; ++waited, usleep(1000)) {
    if (jvmtiEnv* const jvmti = NewEnvironment(java)) return jvmti;
  }
  return nullptr;
}

}  // namespace

bool HasJoinedAtStart() { return has_joined_at_start; }

void JoinNewJvm(JavaVM* java) {
  jvmtiEnv* const jvmti = is_claimed.exchange(true) ? nullptr : NewEnvironment(java);
  if (jvmti == nullptr) return;
  JNIEnv* const jni = CurrentJni(java);
  const LocalFrame references(jni);
  jthread thread = nullptr;
  jvmti->GetCurrentThread(&thread);
  OnVmInit(jvmti, jni, thread);
}

// Any result but 0 would end the JVM, so what is wrong with the options goes into the recording.
extern "C" JNIEXPORT jint JNICALL Agent_OnLoad(JavaVM* java, char* options, void* /*reserved*/) {
  const std::string error =
      agent::Start(options != nullptr ? options : "", agent::StartMode::kLaunch);
  if (!error.empty()) {
    agent::Start("", agent::StartMode::kLaunch);
    ReportLater("the options of -agentpath are ignored: " + error);
  }
  if (agent::CurrentLevel() != wire::Level::kFull) return JNI_OK;
  jvmtiEnv* const jvmti = is_claimed.exchange(true) ? nullptr : NewEnvironment(java);
  if (jvmti == nullptr) return JNI_OK;
  KeepCodeAtFirstChange(jvmti);
  jvmtiEventCallbacks callbacks{};
  callbacks.VMInit = OnVmInit;
  jvmti->SetEventCallbacks(&callbacks, sizeof callbacks);
  jvmti->SetEventNotificationMode(JVMTI_ENABLE, JVMTI_EVENT_VM_INIT, nullptr);
  return JNI_OK;
}

extern "C" JNIEXPORT jint JNICALL Agent_OnAttach(JavaVM* java, char* options, void* /*reserved*/) {
  if (options != nullptr && std::string_view(options).starts_with(sandbox::kTrialRequest)) {
    if (const int call = sandbox::TryCalls(); !sandbox::AllowsAgent(call)) {
      return sandbox::kTrialRefusal + call;
    }
    options += sandbox::kTrialRequest.size();
  }
  if (!is_claimed.exchange(true)) {
    jvmtiEnv* const jvmti = AwaitEnvironment(java);
    is_claimed = jvmti != nullptr;
    if (jvmti == nullptr) return JNI_ERR;
    Join(jvmti, CurrentJni(java));
  }
  const std::string error =
      agent::Start(options != nullptr ? options : "", agent::StartMode::kAttach);
  return error.empty() ? JNI_OK : JNI_ERR;
}

}  // namespace tailfin::jvm
