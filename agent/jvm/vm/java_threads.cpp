// A thread that starts after the agent keeps its own record. An older one finds its record by the
// pointer that HotSpot keeps under a pthread key; asking JNI is not safe in a signal handler.
#include "agent/jvm/vm/java_threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <deque>
#include <mutex>
#include <new>
#include <span>
#include <unordered_set>
#include <vector>

#include "agent/core/thread_control.hpp"
#include "agent/core/unmatched_threads.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/feature.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/thread_objects.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"
#include "agent/platform/signal_mask.hpp"
#include "agent/sampling/sampler.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::jvm {
namespace {

constinit thread_local ThreadRecord* own_record = nullptr;

// Sorted by vm_thread, and never freed. The count's release store pairs with FindOlder's acquire.
ThreadRecord* older_threads;
std::atomic<size_t> older_count;

// A thread that has just released a lock may end before the one that waited for it asks its name.
struct EndedThread {
  Address vm_thread, stack_base, stack_size;
  uint64_t id;
  std::string name;
  wire::Ticks ended_at;
};
constexpr size_t kEndedThreadsKept = 64;

// It guards the two lists, and every record's name against other threads than its own. No JNI call
// is made under it.
constinit std::mutex records_mutex;
std::unordered_set<const ThreadRecord*>* newer_threads;
std::deque<EndedThread>* ended_threads;  // The one that ended first is at the front.

using SetNativeName = void(JNICALL*)(JNIEnv* jni, jobject thread, jstring name);
SetNativeName set_native_name;  // Set before the JVM can call OnRename.

pthread_key_t vm_thread_key;
jfieldID vm_thread_field;
jfieldID id_field;
jfieldID name_field;

ThreadRecord* FindOlder() {
  const size_t count = older_count.load(std::memory_order_acquire);
  if (count == 0) return nullptr;
  const auto vm_thread = reinterpret_cast<Address>(pthread_getspecific(vm_thread_key));
  const std::span older(older_threads, count);
  const auto found = std::ranges::lower_bound(older, vm_thread, {}, &ThreadRecord::vm_thread);
  const bool is_ours = found != older.end() && found->vm_thread == vm_thread &&
                       !found->ended.load(std::memory_order_relaxed);
  return is_ours ? &*found : nullptr;
}

void Fill(ThreadRecord& record, JNIEnv* jni, jthread thread, Address vm_thread) {
  record.vm_thread = vm_thread;
  record.id = JavaIdOf(jni, thread);
  record.name = JavaNameOf(jni, thread);
  // Another thread may have ended, and its JavaThread been freed, since it was listed.
  Guarded([&] {
    if (vm_thread == 0 || !MayRead(vm_thread + vm.thread.stack_base)) return;
    record.stack_base = Load(vm_thread + vm.thread.stack_base);
    record.stack_size = Load(vm_thread + vm.thread.stack_size);
    if (vm.thread.os_thread == kAbsent || vm.thread.os_id == kAbsent) return;
    const Address os_id = Load(vm_thread + vm.thread.os_thread) + vm.thread.os_id;
    if (MayRead(os_id)) record.os_id = Load<pid_t>(os_id);
  });
}

// Only the heap has a name that another thread has given to this one.
void Describe(agent::JavaThread& description) {
  const ThreadRecord* const record = CurrentJavaThread();
  if (record == nullptr) return;
  if (ReadPlatformThread(record->vm_thread, description) && description.id == record->id) return;
  description.id = record->id;
  description.name_size = record->name.copy(description.name, sizeof description.name);
}

// Call it under the mutex.
template <class Fits>
const ThreadRecord* FindLiving(const Fits& fits) {
  const size_t count = older_count.load(std::memory_order_acquire);
  for (size_t index = 0; index < count; ++index) {
    const ThreadRecord& record = older_threads[index];
    if (!record.ended.load(std::memory_order_relaxed) && fits(record)) return &record;
  }
  for (const ThreadRecord* const record : *newer_threads) {
    if (fits(*record)) return record;
  }
  return nullptr;
}

// A later thread may have the address of one that has ended, so the first to end comes first.
template <class Fits>
std::optional<ThreadIdentity> FindAliveSince(wire::Ticks time, const Fits& fits) {
  const std::lock_guard lock(records_mutex);
  for (const EndedThread& thread : *ended_threads) {
    if (thread.ended_at >= time && fits(thread)) return ThreadIdentity{thread.id, thread.name};
  }
  const ThreadRecord* const record = FindLiving(fits);
  if (record == nullptr) return std::nullopt;
  return ThreadIdentity{record->id, record->name};
}

bool FitsAnyThread(std::string_view pattern) {
  const std::lock_guard lock(records_mutex);
  return FindLiving([&](const ThreadRecord& record) {
           return settings::MatchesPattern(pattern, record.name);
         }) != nullptr;
}

void RememberEnded(const ThreadRecord& record) {
  const std::lock_guard lock(records_mutex);
  if (ended_threads->size() == kEndedThreadsKept) ended_threads->pop_front();
  ended_threads->push_back({record.vm_thread, record.stack_base, record.stack_size, record.id,
                            record.name, wire::ReadTicks(agent::Stream::Clock())});
}

// Thread.setName calls it, once the new name is in the thread's object.
void JNICALL OnRename(JNIEnv* jni, jobject thread, jstring native_name) {
  set_native_name(jni, thread, native_name);
  ThreadRecord* const record = own_record != nullptr ? own_record : FindOlder();
  if (record == nullptr || jni->ExceptionCheck() != JNI_FALSE ||
      VmThreadOf(jni, thread) != record->vm_thread) {
    return;
  }
  const agent::ErrnoKept errno_kept;
  std::string name = JavaNameOf(jni, thread);
  {
    const agent::SignalsBlocked no_sample_sees_half;
    const std::lock_guard lock(records_mutex);
    record->name.swap(name);
  }
  agent::NoteOwnRename();
}

// RegisterNatives would print a warning, and discard the method's compiled code. Such code goes on
// calling the JVM directly, and then it is a sample that notices the new name.
void HookRenames(JNIEnv* jni) {
  jclass type = jni->FindClass("java/lang/Thread");
  jni->ExceptionClear();
  if (type == nullptr) return;
  void** const binding = FindNativeBinding(jni, type, "setNativeName", "(Ljava/lang/String;)V");
  if (binding == nullptr) return;
  set_native_name = reinterpret_cast<SetNativeName>(*binding);
  std::atomic_ref(*binding).store(reinterpret_cast<void*>(OnRename));
}

// One system thread may be several Java threads in turn, as main is before DestroyJavaVM. Each is a
// thread of its own in the recording.
void Become(ThreadRecord* record) {
  ThreadRecord* const previous = own_record;
  // The fences order the pointer against this thread's own signal handlers.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  own_record = record;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::unique_lock lock(records_mutex);
  newer_threads->erase(previous);
  if (record != nullptr) newer_threads->insert(record);
  lock.unlock();
  delete previous;
  agent::ThreadTable::Leave();
}

}  // namespace

const ThreadRecord* CurrentJavaThread() { return own_record != nullptr ? own_record : FindOlder(); }

std::optional<ThreadIdentity> FindThreadById(uint64_t id) {
  return FindAliveSince(0, [&](const auto& thread) { return thread.id == id; });
}

std::optional<ThreadIdentity> FindThreadByAddress(Address address, uint64_t time) {
  return FindAliveSince(time, [&](const auto& thread) {
    return thread.vm_thread == address || thread.stack_base - address < thread.stack_size;
  });
}

std::optional<ThreadIdentity> FindThreadByOsId(pid_t os_id) {
  const std::lock_guard lock(records_mutex);
  const ThreadRecord* const found =
      FindLiving([&](const ThreadRecord& thread) { return thread.os_id == os_id; });
  if (found == nullptr) return std::nullopt;
  return ThreadIdentity{found->id, found->name, found->vm_thread};
}

Address VmThreadOf(JNIEnv* jni, jthread thread) {
  return jni->GetLongField(thread, vm_thread_field);
}

uint64_t JavaIdOf(JNIEnv* jni, jthread thread) { return jni->GetLongField(thread, id_field); }

std::string JavaNameOf(JNIEnv* jni, jthread thread) {
  return ReadStringField(jni, thread, name_field);
}

bool InitializeJavaThreads(jvmtiEnv* jvmti, JNIEnv* jni) {
  vm_thread_field = FindField(jni, "java/lang/Thread", "eetop", "J");
  id_field = FindField(jni, "java/lang/Thread", "tid", "J");
  name_field = FindField(jni, "java/lang/Thread", "name", "Ljava/lang/String;");
  jthread self = nullptr;
  jvmti->GetCurrentThread(&self);
  if (vm_thread_field == nullptr || id_field == nullptr || self == nullptr) return false;
  const auto* const vm_thread = reinterpret_cast<const void*>(VmThreadOf(jni, self));
  for (pthread_key_t key = 0; vm_thread != nullptr && key < PTHREAD_KEYS_MAX; ++key) {
    if (pthread_getspecific(key) != vm_thread) continue;
    vm_thread_key = key;
    newer_threads = new std::unordered_set<const ThreadRecord*>;
    ended_threads = new std::deque<EndedThread>;
    agent::SetThreadDescriber(Describe);
    agent::SetJavaThreadMatcher(FitsAnyThread);
    return true;
  }
  return false;
}

void TrackRunningThreads(jvmtiEnv* jvmti, JNIEnv* jni) {
  const LocalFrame references(jni);
  std::vector<std::pair<Address, jthread>> running;
  for (jthread thread : ListThreads(jvmti, jni)) {
    if (const Address address = VmThreadOf(jni, thread)) running.emplace_back(address, thread);
  }
  std::ranges::sort(running);
  older_threads = new (std::nothrow) ThreadRecord[running.size()];
  if (older_threads == nullptr) return;
  for (size_t index = 0; index < running.size(); ++index) {
    Fill(older_threads[index], jni, running[index].second, running[index].first);
  }
  older_count.store(running.size(), std::memory_order_release);
  // These ended before they could find their records.
  for (size_t index = 0; index < running.size(); ++index) {
    if (VmThreadOf(jni, running[index].second) == 0) older_threads[index].ended = true;
  }
  HookRenames(jni);
}

void JNICALL OnThreadStart(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread) {
  if (own_record != nullptr) return;
  auto* const record = new (std::nothrow) ThreadRecord;
  if (record != nullptr) Fill(*record, jni, thread, VmThreadOf(jni, thread));
  Become(record);
  // The thread may have been listed too, and that entry would not learn of a new name.
  if (ThreadRecord* const older = record != nullptr ? FindOlder() : nullptr) older->ended = true;
  agent::SampleThisThread();
  ForEachFeature([](Feature& feature) { feature.OnThreadStarted(); });
}

void JNICALL OnThreadEnd(jvmtiEnv* /*jvmti*/, JNIEnv* /*jni*/, jthread /*thread*/) {
  ForEachFeature([](Feature& feature) { feature.OnThreadEnding(); });
  if (const ThreadRecord* const record = CurrentJavaThread()) RememberEnded(*record);
  if (ThreadRecord* const older = FindOlder()) older->ended = true;
  Become(nullptr);
}

}  // namespace tailfin::jvm
