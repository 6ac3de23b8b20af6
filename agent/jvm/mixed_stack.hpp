// Stacks in a JVM: the native and VM frames that Java code has called, then the Java frames. The
// VM's own threads have native stacks.
#pragma once

namespace tailfin::jvm {

// Once classes and threads are tracked. `inside_vm` is any address in libjvm.
void StartWalkingJavaStacks(const void* inside_vm);

}  // namespace tailfin::jvm
