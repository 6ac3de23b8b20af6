// The agent's side of java/TraceContext.java.
#pragma once

#include <jvmti.h>

#include <string_view>

namespace tailfin::jvm {

inline constexpr std::string_view kContextClass = "tailfin/TraceContext";

// For each prepared class of that name, whichever loader it has.
void ConnectContextClass(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass);

}  // namespace tailfin::jvm
