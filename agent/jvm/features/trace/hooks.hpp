// The native methods of the hook class. They run no Java code, so a virtual thread stays on its
// carrier from the first of a call's values until the call has been reported.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

inline constexpr char kHookClass[] = "java/lang/TailfinHooks";

// Call it once, before any class is rewritten. The hooks keep `jvmti`.
bool DefineHookClass(jvmtiEnv* jvmti, JNIEnv* jni);

}  // namespace tailfin::jvm
