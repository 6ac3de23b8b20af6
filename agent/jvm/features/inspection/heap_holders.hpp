#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Follows all strong references, which pauses the JVM, and records a `tailfin.HeapHolder` for each
// of the paths that hold the most. On a Java thread, with an environment that has set no tag.
void RecordHolders(jvmtiEnv* jvmti, JNIEnv* jni);

}  // namespace tailfin::jvm
