// Gets a preloaded agent into the JVM that the program is about to create. No option is added:
// JAVA_TOOL_OPTIONS prints into the output, and a JVM with -agentpath refuses to write a class
// archive. Instead the program's call of JNI_CreateJavaVM passes through here.
#pragma once

namespace tailfin::jvm {

// Call it once, as the library loads.
void HookJvmCreation();

}  // namespace tailfin::jvm
