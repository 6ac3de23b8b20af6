// Tells the agent's core which virtual thread a call comes from.
#pragma once

#include <jvmti.h>

#include <string>

#include "agent/core/writer.hpp"

namespace tailfin::jvm {

// Call it once, before the others.
void InitializeVirtualThreads(JNIEnv* jni);

// Call it when threads are tracked. Samples then belong to the virtual thread that runs.
void FindMountedThreadsInSamples();
// True once, after a sample has failed to read a virtual thread's name or id.
bool TakeUnreadMountedThread();

// Gives the Java id of a virtual thread, and 0 for any other. `thread` is the calling one, or null.
uint64_t VirtualThreadId(JNIEnv* jni, jthread thread);

// The same with the thread's name, which is read only if the core does not know the thread yet.
class NamedVirtualThread {
 public:
  NamedVirtualThread(JNIEnv* jni, jthread thread);
  agent::VirtualThread get() const { return {id_, name_}; }

 private:
  uint64_t id_;
  std::string name_;
};

// For a callback of the JVM, where JNI can tell what a sample can only try to read. While it lives,
// the agent's core takes `thread`, which is the calling one, for the running thread.
class RunningThreadScope {
 public:
  RunningThreadScope(JNIEnv* jni, jthread thread);
  RunningThreadScope(const RunningThreadScope&) = delete;
  RunningThreadScope& operator=(const RunningThreadScope&) = delete;
  ~RunningThreadScope();

 private:
  agent::JavaThread virtual_thread_;
};

}  // namespace tailfin::jvm
