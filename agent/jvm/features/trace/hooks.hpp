// The native methods of the hook class. They run no Java code, so a virtual thread stays on its
// carrier from the first of a call's values until the call has been reported.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Once. The hooks keep `jvmti`.
bool BindHooks(jvmtiEnv* jvmti, JNIEnv* jni, jclass hook_class);

}  // namespace tailfin::jvm
