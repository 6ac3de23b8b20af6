// The part of the agent that makes a JVM follow --profile and --every.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Once, in the live phase, and before StartTracer: the profiler must be the first to see a class,
// so that it knows the original bytecode indexes. Probes that have been asked for by then are in
// place when it returns.
void StartProfiler(JavaVM* java, JNIEnv* jni);

}  // namespace tailfin::jvm
