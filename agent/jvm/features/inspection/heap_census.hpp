#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Walks the heap, which pauses the JVM, and records a `jdk.ObjectCount` for each of the classes
// whose objects take the most room. On the worker, with an environment that has set no tag.
void RecordObjectCounts(jvmtiEnv* jvmti, JNIEnv* jni);

}  // namespace tailfin::jvm
