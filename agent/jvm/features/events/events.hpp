// The part of the agent that records an application's subclasses of jdk.jfr.Event.
#pragma once

#include <jvmti.h>

#include <string_view>

namespace tailfin::jvm {

// For each event class, once it is prepared. The name has slashes.
void NoteEventClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass, std::string_view name);

}  // namespace tailfin::jvm
