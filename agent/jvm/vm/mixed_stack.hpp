// Stacks in a JVM: the native and VM frames that Java code has called, then the Java frames. The
// VM's own threads have native stacks.
#pragma once

#include "agent/core/stack.hpp"

namespace tailfin::jvm {

// Once classes and threads are tracked. `inside_vm` is any address in libjvm.
void StartWalkingJavaStacks(const void* inside_vm);

// For a native method: only the Java frames, without the leading ones of classes whose names begin
// with the given text.
void WalkJavaCaller(agent::Writer& writer, const void* skipped_class, agent::StackBuffer& stack);

}  // namespace tailfin::jvm
