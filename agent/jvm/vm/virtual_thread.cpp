#include "agent/jvm/vm/virtual_thread.hpp"

#include "agent/core/stream.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/thread_objects.hpp"
#include "agent/jvm/vm/vm_flags.hpp"

namespace tailfin::jvm {
namespace {

// java_threads.cpp has these too, but only in a JVM whose internals the agent knows.
struct {
  jfieldID vm_thread, id, name;
} thread_fields;

// That of the calling thread's RunningThreadScope. Its id is 0 for a platform thread.
constinit thread_local const agent::JavaThread* told_thread = nullptr;
// Neither guards any data.
constinit std::atomic<bool> has_met_virtual_thread{false}, has_unread_thread{false};

// The names that were read last, by id. Under ZGC a name can be out of reach for a whole cycle.
class RecentNames {
 public:
  void Remember(const agent::JavaThread& thread) {
    With(thread.id, [&](agent::JavaThread& entry) { entry = thread; });
  }
  bool Recall(agent::JavaThread& thread) {
    bool is_found = false;
    With(thread.id, [&](const agent::JavaThread& entry) {
      is_found = entry.id == thread.id;
      if (is_found) thread = entry;
    });
    return is_found;
  }

 private:
  struct Entry {
    std::atomic<bool> is_taken;  // Whoever sets it acquires `thread`, and releases it by clearing.
    agent::JavaThread thread;
  };

  // A signal handler cannot wait, so it does without an entry that is in use.
  template <class Use>
  void With(uint64_t id, const Use& use) {
    Entry& entry = entries_[id % entries_.size()];
    if (entry.is_taken.exchange(true)) return;
    use(entry.thread);
    entry.is_taken = false;
  }

  std::array<Entry, 256> entries_{};
};

RecentNames* recent_names;  // Only under ZGC. SetMountedThreadFinder publishes it.

bool DescribeMountedThread(agent::JavaThread& thread) {
  if (told_thread != nullptr) {
    if (told_thread->id != 0) thread = *told_thread;
    return told_thread->id != 0;
  }
  const ThreadRecord* const carrier = CurrentJavaThread();
  if (carrier == nullptr) return false;
  // Since JDK 24 the VM keeps the id at hand. Before, it is only in the thread's object.
  const uint64_t kept_id =
      vm.thread.mounted_id != kAbsent ? Load(carrier->vm_thread + vm.thread.mounted_id) : 0;
  if (kept_id == carrier->id) return false;
  if (ReadMountedThread(carrier->vm_thread, carrier->id, thread)) {
    has_met_virtual_thread = true;
    if (recent_names != nullptr) recent_names->Remember(thread);
    return true;
  }
  if (kept_id != 0) thread.id = kept_id;
  if (thread.id == carrier->id) return false;
  if (thread.id != 0 && recent_names != nullptr && recent_names->Recall(thread)) return true;
  // With the other collectors only a pause gets in the way, and the carrier stands in for that.
  if (recent_names == nullptr) return false;
  if (thread.id != 0 || has_met_virtual_thread) has_unread_thread = true;
  thread.name_size = std::string_view("[unknown]").copy(thread.name, sizeof thread.name);
  return thread.id != 0;
}

}  // namespace

void FindMountedThreadsInSamples() {
  if (vm.thread.mounted_thread == kAbsent) return;
  if (IsVmFlagOn("UseZGC")) recent_names = new (std::nothrow) RecentNames;
  agent::SetMountedThreadFinder(DescribeMountedThread);
}

bool TakeUnreadMountedThread() {
  static constinit std::atomic<bool> is_taken{false};
  return has_unread_thread && !is_taken.exchange(true);
}

void InitializeVirtualThreads(JNIEnv* jni) {
  thread_fields.vm_thread = FindField(jni, "java/lang/Thread", "eetop", "J");
  thread_fields.id = FindField(jni, "java/lang/Thread", "tid", "J");
  thread_fields.name = FindField(jni, "java/lang/Thread", "name", "Ljava/lang/String;");
}

// A running thread has no thread of the VM behind it only if it is virtual.
uint64_t VirtualThreadId(JNIEnv* jni, jthread thread) {
  const bool is_virtual = thread != nullptr && thread_fields.vm_thread != nullptr &&
                          thread_fields.id != nullptr &&
                          jni->GetLongField(thread, thread_fields.vm_thread) == 0;
  return is_virtual ? jni->GetLongField(thread, thread_fields.id) : 0;
}

NamedVirtualThread::NamedVirtualThread(JNIEnv* jni, jthread thread)
    : id_(VirtualThreadId(jni, thread)) {
  agent::Stream* const stream = agent::Stream::Live();
  if (id_ != 0 && stream != nullptr && stream->calls().FindVirtual(id_) == nullptr) {
    name_ = ReadStringField(jni, thread, thread_fields.name);
  }
}

RunningThreadScope::RunningThreadScope(JNIEnv* jni, jthread thread) {
  if (vm.thread.mounted_thread == kAbsent) return;
  virtual_thread_.id = VirtualThreadId(jni, thread);
  if (virtual_thread_.id != 0) {
    virtual_thread_.name_size = ReadStringField(jni, thread, thread_fields.name)
                                    .copy(virtual_thread_.name, sizeof virtual_thread_.name);
  }
  // The fence orders the pointer against this thread's own signal handlers.
  std::atomic_signal_fence(std::memory_order_seq_cst);
  told_thread = &virtual_thread_;
}

RunningThreadScope::~RunningThreadScope() {
  told_thread = nullptr;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

}  // namespace tailfin::jvm
