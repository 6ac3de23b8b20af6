// Puts the classes of java/ into the JVM, with their native methods.
#pragma once

#include <jvmti.h>

#include <string_view>

namespace tailfin::jvm {

// Call it once, before any class is rewritten. It replaces the callbacks of `jvmti`, and keeps it.
bool DefineEventHooks(jvmtiEnv* jvmti, JNIEnv* jni);

// From any thread. Only the first few are recorded, since there may be one for each of many
// classes.
void NoticeOfEvents(std::string_view message);

}  // namespace tailfin::jvm
