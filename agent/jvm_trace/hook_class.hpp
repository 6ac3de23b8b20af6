// Puts java/TailfinHooks.java into the JVM.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

inline constexpr char kHookClass[] = "java/lang/TailfinHooks";

// Once, before any class is rewritten. It replaces the callbacks of `jvmti`, and keeps it.
bool DefineHookClass(jvmtiEnv* jvmti, JNIEnv* jni);

}  // namespace tailfin::jvm
