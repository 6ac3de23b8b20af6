#include "agent/jvm/features/locks/lock_events.hpp"

#include <mutex>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/jvm/features/locks/monitor_owners.hpp"
#include "agent/jvm/features/locks/park_hook.hpp"
#include "agent/jvm/features/locks/queued_locks.hpp"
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
// Configure stores these before `threshold`. They guard no data.
constinit std::atomic<bool> jfr_runs{false};
constinit std::atomic<Ticks> ticks_per_millisecond{0};

constexpr Ticks kShortestJfrParkMillis = 10;  // In the settings that come with the JDK.

// Written once, before the JVM is told of any callback.
struct {
  jvmtiEnv* jvmti;
  wire::ClockKind clock;
  agent::EventType* type;
  ParkFunction park;
  QueuedLocks locks;
  // From JDK 21 on: an environment of its own for the parks of virtual threads, and its two events.
  jvmtiEnv* virtual_parks;
  std::array<jint, 2> mount_events;
} parts;

struct MonitorWait {
  Ticks start = 0;
  MonitorHolder holder = {};
};
constinit thread_local MonitorWait monitor_wait;

// A thread that is woken for a lock, and loses it to another, parks again. That is one wait.
struct QueuedWait {
  uint64_t head = 0;   // Of the lock's queue. It stays the same until this thread gets the lock.
  Ticks start = 0;     // Of the first park.
  Ticks last_end = 0;  // Of the latest park.
  Ticks retries_until = 0;   // A later park begins a new wait.
  bool is_recorded = false;  // As far as `last_end`.
};
constinit thread_local QueuedWait queued_wait;

Ticks Now() { return wire::ReadTicks(parts.clock); }

bool IsLongEnough(Ticks start, Ticks end) {
  return end >= start && end - start >= threshold.load(std::memory_order_relaxed);
}

// The identity hash stands for the address: it stays the same when the collector moves the lock.
void EmitWait(JNIEnv* jni, jthread thread, Ticks start, Ticks end, jobject lock,
              const std::optional<PreviousOwner::Found>& owner = std::nullopt) {
  jint hash = 0;
  parts.jvmti->GetObjectHashCode(lock, &hash);
  const ObjectClass klass(parts.jvmti, jni, jni->GetObjectClass(lock));
  const RunningThreadScope running(jni, thread);
  agent::Writer writer;
  if (!writer || !writer.IsThreadOn()) return;
  const wire::TraceId owner_id =
      owner ? UseJavaThread(writer, owner->identity.id, owner->identity.name, owner->is_virtual)
            : 0;
  const agent::Value values[] = {Number(klass.Use(writer)), Number(owner_id),
                                 Number(static_cast<uint32_t>(hash))};
  EmitOfRunningThread(writer, *parts.type,
                      {start, end, TakeStackWith(writer, WalkJavaCaller, nullptr)}, values);
}

// A virtual thread can end its wait on another carrier, so the JVM keeps the start for it.
Ticks ExchangeStartOfVirtualThread(jvmtiEnv* jvmti, Ticks start) {
  void* earlier = nullptr;
  jvmti->GetThreadLocalStorage(nullptr, &earlier);
  if (reinterpret_cast<Ticks>(earlier) != start) {
    jvmti->SetThreadLocalStorage(nullptr, reinterpret_cast<void*>(start));
  }
  return reinterpret_cast<Ticks>(earlier);
}

// Before JDK 24 a virtual thread keeps its carrier while it waits for a monitor.
MonitorWait ExchangeMonitorWait(JNIEnv* jni, jthread thread, MonitorWait wait) {
  if (vm.version < 24 || VirtualThreadId(jni, thread) == 0)
    return std::exchange(monitor_wait, wait);
  return {ExchangeStartOfVirtualThread(parts.jvmti, wait.start)};
}

bool HasBeenWatched(Ticks start) { return start >= watched_since.load(std::memory_order_relaxed); }

void JNICALL OnMonitorWait(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread, jobject monitor) {
  ExchangeMonitorWait(jni, thread, {Now(), FindMonitorHolder(jni, monitor)});
}

void JNICALL OnMonitorEntered(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread, jobject monitor) {
  const Ticks end = Now();
  const MonitorWait wait = ExchangeMonitorWait(jni, thread, {});
  if (!HasBeenWatched(wait.start)) return;
  const PreviousOwner owner(jni, thread, monitor, wait.holder, wait.start, end, jfr_runs);
  if (!IsLongEnough(wait.start, end)) return;
  const agent::ErrnoKept errno_kept;
  EmitWait(jni, thread, wait.start, end, monitor, owner.Find());
}

// Nothing tells whether the thread will now get the lock. So a wait is recorded as soon as it has
// passed the threshold, and each later park of it as an event of its own.
void NotePark(JNIEnv* jni, jthread thread, jobject lock, Ticks start, Ticks end, bool is_timed) {
  // The daemon takes a park below the threshold from JFR, so it cannot be part of a longer wait
  // too.
  if (jfr_runs && !IsLongEnough(start, end) &&
      end - start >= kShortestJfrParkMillis * ticks_per_millisecond) {
    queued_wait = {};
    return;
  }
  QueuedWait& wait = queued_wait;
  const uint64_t head = parts.locks.HeadOf(jni, lock);
  const bool goes_on = head != 0 && head == wait.head && start < wait.retries_until;
  if (!goes_on) wait = {head, start};
  const Ticks from = wait.is_recorded ? wait.last_end : wait.start;
  wait.last_end = end;
  // The head stays the same for a thread that has given up, too, and that may do other work before
  // it is back. Without a timeout only an interrupt makes it give up, so a delay is the
  // scheduler's.
  wait.retries_until = end + (is_timed ? 1 : 200) * ticks_per_millisecond;
  wait.is_recorded = IsLongEnough(wait.start, end);
  if (wait.is_recorded) EmitWait(jni, thread, from, end, lock);
}

void JNICALL Park(JNIEnv* jni, jobject unsafe, jboolean is_absolute, jlong time) {
  const Ticks start = Now();
  parts.park(jni, unsafe, is_absolute, time);
  if (threshold.load(std::memory_order_relaxed) == kOff || jni->ExceptionCheck() != JNI_FALSE)
    return;
  const Ticks end = Now();
  const agent::ErrnoKept errno_kept;
  jthread self = nullptr;
  if (parts.jvmti->GetCurrentThread(&self) != JVMTI_ERROR_NONE || self == nullptr) return;
  jobject lock = parts.locks.LockOf(jni, self);
  if (lock != nullptr) NotePark(jni, self, lock, start, end, time != 0);
}

// A virtual thread parks by leaving its carrier.
void JNICALL OnUnmount(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  if (parts.locks.LockOf(jni, thread) != nullptr) {
    jvmti->SetThreadLocalStorage(nullptr, reinterpret_cast<void*>(Now()));
  }
}

void JNICALL OnMount(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread) {
  const Ticks end = Now();
  jobject lock = parts.locks.LockOf(jni, thread);
  if (lock == nullptr) return;
  const Ticks start = ExchangeStartOfVirtualThread(jvmti, 0);
  if (!HasBeenWatched(start) || !IsLongEnough(start, end)) return;
  const agent::ErrnoKept errno_kept;
  EmitWait(jni, thread, start, end, lock);
}

// Gives the event's number, or 0 if this JVM has no such event.
jint SetExtensionCallback(jvmtiEnv* jvmti, std::string_view name, decltype(&OnMount) callback) {
  const auto release = [&](void* memory) {
    jvmti->Deallocate(static_cast<unsigned char*>(memory));
  };
  jint count = 0, number = 0;
  JvmtiResult<jvmtiExtensionEventInfo> events(jvmti);
  if (jvmti->GetExtensionEvents(&count, events.out()) != JVMTI_ERROR_NONE) return 0;
  for (const jvmtiExtensionEventInfo& event : std::span(events.get(), count)) {
    if (event.id == name) number = event.extension_event_index;
    for (const jvmtiParamInfo& parameter : std::span(event.params, event.param_count)) {
      release(parameter.name);
    }
    release(event.params);
    release(event.short_description);
    release(event.id);
  }
  // The compiler lets any function pointer pass through this one type.
  const auto untyped =
      reinterpret_cast<jvmtiExtensionEvent>(reinterpret_cast<void (*)()>(callback));
  return number != 0 && jvmti->SetExtensionEventCallback(number, untyped) == JVMTI_ERROR_NONE
             ? number
             : 0;
}

void WatchVirtualParks(JavaVM* jvm) {
  jvmtiEnv* const jvmti = NewEnvironment(jvm);
  if (jvmti == nullptr) return;
  // The headers of JDK 17 have no name for can_support_virtual_threads.
  constexpr uint64_t kSupportsVirtualThreads = uint64_t{1} << 44;
  jvmtiCapabilities capabilities{};
  memcpy(&capabilities, &kSupportsVirtualThreads, sizeof kSupportsVirtualThreads);
  if (jvmti->AddCapabilities(&capabilities) != JVMTI_ERROR_NONE) return;
  parts.mount_events = {
      SetExtensionCallback(jvmti, "com.sun.hotspot.events.VirtualThreadMount", OnMount),
      SetExtensionCallback(jvmti, "com.sun.hotspot.events.VirtualThreadUnmount", OnUnmount)};
  if (std::ranges::count(parts.mount_events, 0) == 0) parts.virtual_parks = jvmti;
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
  PrepareMonitorOwners();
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
  } else if (!parts.locks.Prepare(jni) || !HookPark(jni, Park, parts.park)) {
    ReportLater("java.util.concurrent locks are not recorded; use HotSpot 8 to 25");
  } else if (vm.version >= 21) {
    WatchVirtualParks(jvm);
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
  if (parts.virtual_parks == nullptr) return;
  for (const jint event : parts.mount_events) {
    parts.virtual_parks->SetEventNotificationMode(is_on ? JVMTI_ENABLE : JVMTI_DISABLE,
                                                  static_cast<jvmtiEvent>(event), nullptr);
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
    if (!settings.lock_threshold || stream == nullptr) return Set(kOff);
    constexpr int64_t kMillisecond = 1'000'000;
    jfr_runs = !settings.jdk_events.empty();
    ticks_per_millisecond = stream->TicksIn(kMillisecond);
    Set(stream->TicksIn(*settings.lock_threshold));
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
