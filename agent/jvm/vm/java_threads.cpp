// A thread that starts after the agent keeps its own record. An older one finds its record by the
// pointer that HotSpot keeps under a pthread key; asking JNI is not safe in a signal handler.
#include "agent/jvm/vm/java_threads.hpp"

#include <pthread.h>

#include <algorithm>
#include <climits>
#include <mutex>
#include <new>
#include <span>
#include <unordered_set>
#include <vector>

#include "agent/core/unmatched_threads.hpp"
#include "agent/core/writer.hpp"
#include "agent/jvm/vm/feature.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/sampling/sampler.hpp"
#include "common/settings/pattern.hpp"

namespace tailfin::jvm {
namespace {

constinit thread_local ThreadRecord* own_record = nullptr;

// Sorted by vm_thread, and never freed. The count's release store pairs with FindOlder's acquire.
ThreadRecord* older_threads;
std::atomic<size_t> older_count;

// Every thread's own record. No JNI call is made under the mutex.
constinit std::mutex newer_mutex;
std::unordered_set<const ThreadRecord*>* newer_threads;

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
}

void Describe(agent::JavaThread& description) {
  const ThreadRecord* const record = CurrentJavaThread();
  if (record == nullptr) return;
  description.id = record->id;
  description.name_size = record->name.copy(description.name, sizeof description.name);
}

bool FitsAnyThread(std::string_view pattern) {
  const auto fits = [&](const ThreadRecord& record) {
    return !record.ended.load(std::memory_order_relaxed) &&
           settings::MatchesPattern(pattern, record.name);
  };
  const size_t count = older_count.load(std::memory_order_acquire);
  if (count != 0 && std::ranges::any_of(std::span(older_threads, count), fits)) return true;
  const std::lock_guard lock(newer_mutex);
  return std::ranges::any_of(*newer_threads, [&](const auto* record) { return fits(*record); });
}

// One system thread may be several Java threads in turn, as main is before DestroyJavaVM. Each is a
// thread of its own in the recording.
void Become(ThreadRecord* record) {
  ThreadRecord* const previous = own_record;
  // The fences order the pointer against this thread's own signal handlers.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  own_record = record;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::unique_lock lock(newer_mutex);
  newer_threads->erase(previous);
  if (record != nullptr) newer_threads->insert(record);
  lock.unlock();
  delete previous;
  agent::ThreadTable::Leave();
}

}  // namespace

const ThreadRecord* CurrentJavaThread() { return own_record != nullptr ? own_record : FindOlder(); }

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
}

void JNICALL OnThreadStart(jvmtiEnv* /*jvmti*/, JNIEnv* jni, jthread thread) {
  if (own_record != nullptr) return;
  auto* const record = new (std::nothrow) ThreadRecord;
  if (record != nullptr) Fill(*record, jni, thread, VmThreadOf(jni, thread));
  Become(record);
  agent::SampleThisThread();
  ForEachFeature([](Feature& feature) { feature.OnThreadStarted(); });
}

void JNICALL OnThreadEnd(jvmtiEnv* /*jvmti*/, JNIEnv* /*jni*/, jthread /*thread*/) {
  ForEachFeature([](Feature& feature) { feature.OnThreadEnding(); });
  if (ThreadRecord* const older = FindOlder()) older->ended = true;
  Become(nullptr);
}

}  // namespace tailfin::jvm
