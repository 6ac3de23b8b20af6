#include "agent/jvm/features/locks/queued_locks.hpp"

#include "agent/jvm/vm/jni_support.hpp"
#include "agent/jvm/vm/vm_flags.hpp"
#include "agent/jvm/vm/vm_unsafe.hpp"

namespace tailfin::jvm {

bool QueuedLocks::Prepare(JNIEnv* jni) {
  const auto find = [&](const char* name) {
    jclass type = jni->FindClass(name);
    jni->ExceptionClear();
    return static_cast<jclass>(jni->NewGlobalRef(type));
  };
  kinds_ = {{{find("java/util/concurrent/locks/AbstractQueuedSynchronizer")},
             {find("java/util/concurrent/locks/AbstractQueuedLongSynchronizer")},
             {find("java/util/concurrent/locks/StampedLock")}}};
  for (Kind& kind : kinds_) {
    if (kind.type == nullptr) return false;
    // A reader gets a StampedLock together with another, and so without changing the head.
    if (vm.version >= 11 && &kind != &kinds_.back())
      kind.head_offset = FindFieldOffset(jni, kind.type, "head");
  }
  latch_ = find("java/util/concurrent/CountDownLatch$Sync");
  blocker_field_ = FindField(jni, "java/lang/Thread", "parkBlocker", "Ljava/lang/Object;");
  reference_mask_ = IsVmFlagOn("UseCompressedOops") ? UINT32_MAX : UINT64_MAX;
  return latch_ != nullptr && blocker_field_ != nullptr;
}

jobject QueuedLocks::LockOf(JNIEnv* jni, jthread thread) const {
  jobject blocker = jni->GetObjectField(thread, blocker_field_);
  const auto is = [&](jclass type) { return jni->IsInstanceOf(blocker, type) != JNI_FALSE; };
  const bool is_lock =
      blocker != nullptr && std::ranges::any_of(kinds_, is, &Kind::type) && !is(latch_);
  return is_lock ? blocker : nullptr;
}

uint64_t QueuedLocks::HeadOf(JNIEnv* jni, jobject lock) const {
  for (const Kind& kind : kinds_) {
    if (kind.head_offset == 0 || jni->IsInstanceOf(lock, kind.type) == JNI_FALSE) continue;
    // A whole aligned word never reaches beyond the object.
    const Address misalignment = kind.head_offset % sizeof(uint64_t);
    const uint64_t word = ReadLongAt(jni, lock, kind.head_offset - misalignment);
    return word >> (misalignment * 8) & reference_mask_;
  }
  return 0;
}

}  // namespace tailfin::jvm
