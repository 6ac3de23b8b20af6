#pragma once

#include <jni.h>

namespace tailfin::jvm {

// Joins a JVM that the calling thread has just created.
void JoinNewJvm(JavaVM* java);

// Whether the agent came before the program's main method. For join hooks and what follows them.
bool HasJoinedAtStart();

// For a part of the agent that has work in a JVM. It runs once, on a thread of the JVM, when
// classes and threads are being tracked. The part may have been configured before, or not yet.
struct JoinHook {
  void (*run)(JavaVM* java, JNIEnv* jni);
  // If false, it also runs in a JVM whose internals the agent does not know, where nothing is
  // tracked and the VM's tables must not be read.
  bool needs_internals = true;
  JoinHook* next = nullptr;
};

// Call it from a function marked [[gnu::constructor(200)]].
void AddJoinHook(JoinHook& hook);

}  // namespace tailfin::jvm
