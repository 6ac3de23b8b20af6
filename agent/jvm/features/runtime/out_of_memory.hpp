// Records that the JVM has run out of memory, and tells the daemon, which keeps a snapshot if the
// process then dies.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Call it once, before the callback is enabled.
void WatchOutOfMemory(JNIEnv* jni);
// The JVM calls it for each OutOfMemoryError that it is about to throw.
void JNICALL OnExhausted(jvmtiEnv* jvmti, JNIEnv* jni, jint flags, const void* reserved,
                         const char* description);
// The JVM ends in order, so its exit status is the program's own.
void NoteOrderlyEnd();

}  // namespace tailfin::jvm
