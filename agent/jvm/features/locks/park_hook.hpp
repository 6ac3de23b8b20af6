// Gets between Java code and Unsafe.park, in which every lock of java.util.concurrent waits. JVMTI
// has no event for it, and rebinding one native method changes no class.
#pragma once

#include <jni.h>

namespace tailfin::jvm {

using ParkFunction = void(JNICALL*)(JNIEnv* jni, jobject unsafe, jboolean is_absolute, jlong time);

// Call it once; the hook is never removed. It sets `original` before `hook` can be called. It gives
// false if park cannot be rebound in this JVM.
bool HookPark(JNIEnv* jni, ParkFunction hook, ParkFunction& original);

}  // namespace tailfin::jvm
