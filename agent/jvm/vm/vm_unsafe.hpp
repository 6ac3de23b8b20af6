// Fields by their offsets, through the JDK's own Unsafe. A jfieldID is opaque, so it is never made
// from an offset or taken for one.
#pragma once

#include <jni.h>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

// Call it once, after ReadVmLayout and before the others. Gives false if the agent cannot use this
// JVM's Unsafe.
bool InitializeUnsafe(JNIEnv* jni);
jclass UnsafeClass();

// Where the JVM keeps the C function of a native instance method; null if it cannot be found.
void** FindNativeBinding(JNIEnv* jni, jclass holder, const char* name, const char* descriptor);
// The C function that a native method of Unsafe is bound to, which may be another profiler's; null
// if it cannot be found.
void* FindUnsafeFunction(JNIEnv* jni, const char* name, const char* descriptor);

// It runs no Java code, and also reads the fields that the VM adds and that have no name.
jlong ReadLongAt(JNIEnv* jni, jobject object, Place offset);

// From JDK 11 on; 0 if there is no such field. Unlike JNI, it does not initialize the class.
Address FindFieldOffset(JNIEnv* jni, jclass holder, const char* name);

}  // namespace tailfin::jvm
