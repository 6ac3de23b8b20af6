// Puts java/TailfinProfile.java into the JVM, and serves it.
#pragma once

#include <jvmti.h>

#include <string_view>

namespace tailfin::jvm {

class CellTable;

inline constexpr std::string_view kAgentClasses = "java/lang/Tailfin";
inline constexpr const char* kProfileClass = "java/lang/TailfinProfile";

// Call it once. It replaces the callbacks of `jvmti`, and keeps both. Gives a global reference, or
// null.
jclass DefineProfileHooks(jvmtiEnv* jvmti, JNIEnv* jni, CellTable& cells);

// From now on one execution in `every` is counted, or none with 0.
void SetEvery(JNIEnv* jni, jclass hooks, jint every);

}  // namespace tailfin::jvm
