#pragma once

#include <jni.h>

namespace tailfin::jvm {

// Joins a JVM that the calling thread has just created.
void JoinNewJvm(JavaVM* java);

// For a part of the agent that has work in a JVM. It runs once, on a thread of the JVM, when
// classes and threads are being tracked. The part may have been configured before, or not yet.
struct JoinHook {
  void (*run)(JavaVM* java, JNIEnv* jni);
  JoinHook* next = nullptr;
};

// Call it from a function marked [[gnu::constructor(200)]].
void AddJoinHook(JoinHook& hook);

}  // namespace tailfin::jvm
