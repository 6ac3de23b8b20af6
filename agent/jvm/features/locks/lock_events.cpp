#include "agent/jvm/features/locks/lock_events.hpp"

#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/jvm/features/locks/park_hook.hpp"
#include "agent/jvm/vm/class_archive.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/mixed_stack.hpp"
#include "agent/jvm/vm/object_class.hpp"
#include "agent/jvm/vm/virtual_thread.hpp"
#include "agent/jvm/vm/vm_events.hpp"
#include "agent/jvm/vm/worker.hpp"
#include "agent/platform/signal_mask.hpp"

namespace tailfin::jvm {
namespace {

using agent::Number;
using wire::FieldKind;
using wire::Ticks;

constexpr Ticks kOff = UINT64_MAX;
// Configure stores `threshold` and then loads `java`; Join does the reverse, so one sees the other.
constinit std::atomic<Ticks> threshold{kOff};
constinit std::atomic<JavaVM*> java{nullptr};
// A wait that began earlier may have lost its end, while the events were off. It guards no data.
constinit std::atomic<Ticks> watched_since{0};

// Written once, before the JVM is told of any callback.
struct {
  jvmtiEnv* jvmti;
  wire::ClockKind clock;
  agent::EventType* type;
  ParkFunction park;
  jfieldID blocker_field;
  jclass synchronizer, stamped_lock, latch;
} parts;

[[gnu::tls_model("initial-exec")]] constinit thread_local Ticks monitor_wait_start = 0;

Ticks Now() { return wire::ReadTicks(parts.clock); }

bool IsLongEnough(Ticks start, Ticks end) {
  return end >= start && end - start >= threshold.load(std::memory_order_relaxed);
}

// The identity hash stands for the address: it stays the same when the collector moves the lock.
void EmitWait(JNIEnv* jni, Ticks start, Ticks end, jobject lock) {
  jint hash = 0;
  parts.jvmti->GetObjectHashCode(lock, &hash);
  const ObjectClass klass(parts.jvmti, jni, jni->GetObjectClass(lock));
  agent::Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  const agent::Value values[] = {Number(klass.Use(writer)), Number(0),
                                 Number(static_cast<uint32_t>(hash))};
  writer.Emit(*parts.type, {start, end, TakeStackWith(writer, WalkJavaCaller, nullptr)}, values);
}

// Since JDK 24 a virtual thread can end its wait on another carrier.
Ticks ExchangeWaitStart(JNIEnv* jni, jthread thread, Ticks start) {
  if (vm.version < 24 || VirtualThreadId(jni, thread) == 0) {
    return std::exchange(monitor_wait_start, start);
  }
  void* earlier = nullptr;
  parts.jvmti->GetThreadLocalStorage(nullptr, &earlier);
  parts.jvmti->SetThreadLocalStorage(nullptr, reinterpret_cast<void*>(start));
  return reinterpret_cast<Ticks>(earlier);
}

void JNICALL OnMonitorWait(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread, jobject /*monitor*/) {
  ExchangeWaitStart(jni, thread, Now());
}

void JNICALL OnMonitorEntered(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread, jobject monitor) {
  const Ticks end = Now();
  const Ticks start = ExchangeWaitStart(jni, thread, 0);
  if (start < watched_since.load(std::memory_order_relaxed) || !IsLongEnough(start, end)) return;
  const agent::ErrnoKept errno_kept;
  EmitWait(jni, start, end, monitor);
}

// Threads that wait for a condition, a latch or a future are idle, and not held up by each other.
bool IsLock(JNIEnv* jni, jobject blocker) {
  const auto is = [&](jclass type) { return jni->IsInstanceOf(blocker, type) != JNI_FALSE; };
  return blocker != nullptr && (is(parts.synchronizer) ? !is(parts.latch) : is(parts.stamped_lock));
}

void JNICALL Park(JNIEnv* jni, jobject unsafe, jboolean is_absolute, jlong time) {
  const Ticks start = Now();
  parts.park(jni, unsafe, is_absolute, time);
  const Ticks end = Now();
  if (!IsLongEnough(start, end) || jni->ExceptionCheck() != JNI_FALSE) return;
  const agent::ErrnoKept errno_kept;
  jthread self = nullptr;
  if (parts.jvmti->GetCurrentThread(&self) != JVMTI_ERROR_NONE || self == nullptr) return;
  jobject blocker = jni->GetObjectField(self, parts.blocker_field);
  if (IsLock(jni, blocker)) EmitWait(jni, start, end, blocker);
}

bool WatchParks(JNIEnv* jni) {
  const auto find = [&](const char* name) {
    jclass type = jni->FindClass(name);
    jni->ExceptionClear();
    return static_cast<jclass>(jni->NewGlobalRef(type));
  };
  parts.synchronizer = find("java/util/concurrent/locks/AbstractOwnableSynchronizer");
  parts.stamped_lock = find("java/util/concurrent/locks/StampedLock");
  parts.latch = find("java/util/concurrent/CountDownLatch$Sync");
  parts.blocker_field = FindField(jni, "java/lang/Thread", "parkBlocker", "Ljava/lang/Object;");
  return parts.synchronizer != nullptr && parts.stamped_lock != nullptr && parts.latch != nullptr &&
         parts.blocker_field != nullptr && HookPark(jni, Park, parts.park);
}

void Prepare(JavaVM* jvm, JNIEnv* jni) {
  const LocalFrame references(jni);
  parts.clock = agent::Stream::Clock();
  // One type for every kind of lock, so that the JDK's views of contention show them all.
  parts.type = agent::RegisterType(
      {"jdk.JavaMonitorEnter", "Java Monitor Blocked", wire::kHasDuration | wire::kHasStack},
      {{"monitorClass", FieldKind::kClass},
       {"previousOwner", FieldKind::kThread},
       {"address", FieldKind::kUnsignedLong}});
  parts.jvmti = parts.type != nullptr ? NewEnvironment(jvm) : nullptr;
  if (parts.jvmti == nullptr) return ReportLater("Java locks are not recorded in this JVM");
  jvmtiCapabilities capabilities{};
  capabilities.can_generate_monitor_events = 1;
  jvmtiEventCallbacks callbacks{};
  callbacks.MonitorContendedEnter = OnMonitorWait;
  callbacks.MonitorContendedEntered = OnMonitorEntered;
  if (parts.jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE ||
      parts.jvmti->SetEventCallbacks(&callbacks, sizeof callbacks) != JVMTI_ERROR_NONE) {
    ReportLater("monitors are not recorded: this JVM does not report them");
  }
  if (IsPreparingArchive()) {
    ReportLater(
        std::string("java.util.concurrent locks are not recorded: ").append(kPreparesArchive));
  } else if (!WatchParks(jni)) {
    ReportLater("java.util.concurrent locks are not recorded; use HotSpot 8 to 25");
  }
}

void ApplyThreshold(JNIEnv* jni) {
  static constinit std::mutex mutex;
  static bool is_prepared = false;
  static bool was_on = false;
  const std::lock_guard lock(mutex);
  const bool is_on = threshold != kOff;
  if (std::exchange(was_on, is_on) == is_on) return;
  if (!std::exchange(is_prepared, true)) Prepare(java, jni);
  if (parts.jvmti == nullptr) return;
  watched_since = Now();
  for (const jvmtiEvent event :
       {JVMTI_EVENT_MONITOR_CONTENDED_ENTERED, JVMTI_EVENT_MONITOR_CONTENDED_ENTER}) {
    parts.jvmti->SetEventNotificationMode(is_on ? JVMTI_ENABLE : JVMTI_DISABLE, event, nullptr);
  }
}

constinit Job apply_threshold(ApplyThreshold);

class JavaLocks final : public Feature {
 public:
  void Join(JavaVM* jvm, JNIEnv* jni) override {
    java = jvm;
    ApplyThreshold(jni);
  }

  void Configure(const settings::Settings& settings) override {
    const agent::Stream* const stream = agent::Stream::Live();
    Set(settings.lock_threshold && stream ? stream->TicksIn(*settings.lock_threshold) : kOff);
  }
  void Stop() override { Set(kOff); }
  void ForgetParent() override { java = nullptr; }

 private:
  static void Set(Ticks wanted) {
    constexpr int kPatienceSeconds = 10;
    const bool switches = (threshold.exchange(wanted) == kOff) != (wanted == kOff);
    if (switches && java != nullptr && !apply_threshold.RunAndWait(kPatienceSeconds)) {
      agent::Notify("the JVM is busy; --lock takes effect once it answers");
    }
  }
};

constinit JavaLocks java_locks;

}  // namespace

Feature& JavaLockEvents() { return java_locks; }

}  // namespace tailfin::jvm
