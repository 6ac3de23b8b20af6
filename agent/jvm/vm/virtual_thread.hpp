// Tells the agent's core which virtual thread a call comes from.
#pragma once

#include <jvmti.h>

#include <string>

#include "agent/core/call_stack.hpp"

namespace tailfin::jvm {

// Call it once, before the others.
void InitializeVirtualThreads(JNIEnv* jni);

// Call it when threads are tracked. Samples then carry the request context of a virtual thread.
void FindMountedThreadsInSamples(JNIEnv* jni);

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

}  // namespace tailfin::jvm
