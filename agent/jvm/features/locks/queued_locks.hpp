// What the agent knows of the locks of java.util.concurrent, in whose queues threads park.
#pragma once

#include <jvmti.h>

#include <array>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

class QueuedLocks {
 public:
  // Call it once. False if this JDK lacks one of the classes.
  bool Prepare(JNIEnv* jni);

  // The lock that `thread` parks for. Null if it waits for a condition, a latch or a future, since
  // such a thread is idle and not held up by another.
  jobject LockOf(JNIEnv* jni, jthread thread) const;

  // Stands for the head of the lock's queue, which changes whenever a thread that has waited gets
  // the lock, and when the collector moves it. 0 if it is not known.
  uint64_t HeadOf(JNIEnv* jni, jobject lock) const;

 private:
  struct Kind {
    jclass type = nullptr;
    Address head_offset = 0;
  };

  std::array<Kind, 3> kinds_;
  jclass latch_ = nullptr;
  jfieldID blocker_field_ = nullptr;
  uint64_t reference_mask_ = 0;
};

}  // namespace tailfin::jvm
