#include "agent/jvm/vm/virtual_thread.hpp"

#include "agent/core/stream.hpp"
#include "agent/core/thread_control.hpp"
#include "agent/jvm/vm/fault_guard.hpp"
#include "agent/jvm/vm/java_threads.hpp"
#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

namespace tailfin::jvm {
namespace {

// java_threads.cpp has these too, but only in a JVM whose internals the agent knows.
struct {
  jfieldID vm_thread, id, name;
} thread_fields;
Address id_offset;  // SetMountedThreadFinder publishes it.

// Since JDK 24 the VM keeps the id at hand. Before, it has only a handle of the thread's object.
uint64_t MountedThreadId() {
  const ThreadRecord* const carrier = CurrentJavaThread();
  if (carrier == nullptr) return 0;
  if (vm.thread.mounted_id != kAbsent) return Load(carrier->vm_thread + vm.thread.mounted_id);
  uint64_t id = 0;
  Guarded([&] {
    const Address handle = Load(carrier->vm_thread + vm.thread.mounted_thread);
    const Address object = handle != 0 ? Load(handle) : 0;
    if (object != 0) id = Load(object + id_offset);
  });
  return id;
}

}  // namespace

void FindMountedThreadsInSamples(JNIEnv* jni) {
  // ZGC's handles are no plain addresses, and -Xcheck:jni rules out the fault guard.
  const bool can_follow_handle =
      vm.thread.mounted_thread != kAbsent && !IsVmFlagOn("UseZGC") && !IsVmFlagOn("CheckJNICalls");
  if (vm.thread.mounted_id == kAbsent) {
    jclass thread = can_follow_handle ? jni->FindClass("java/lang/Thread") : nullptr;
    jni->ExceptionClear();
    id_offset = thread != nullptr ? FindFieldOffset(jni, thread, "tid") : 0;
    if (id_offset == 0) return;
  }
  agent::SetMountedThreadFinder(MountedThreadId);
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

}  // namespace tailfin::jvm
