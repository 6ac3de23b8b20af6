// The part of the agent that makes a JVM follow --trace, --within and the triggers on methods.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Once, in the live phase. Probes that have been asked for by then are
// in place when it returns.
void StartTracer(JNIEnv* jni);

}  // namespace tailfin::jvm
