// The stack of a sample in a JVM.
#pragma once

namespace tailfin::jvm {

// Once classes and threads are tracked. `inside_vm` is any address in libjvm.
void StartWalkingJavaStacks(const void* inside_vm);

}  // namespace tailfin::jvm
