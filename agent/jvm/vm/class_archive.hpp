// What the agent must respect in a JVM that writes or uses a class archive (CDS, or an AOT cache).
// Only after ReadVmLayout.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Such a JVM would keep rewritten classes in its archive, where they break every later start, or
// leave them out with a warning. So the agent changes and defines no class in it.
bool IsPreparingArchive();
inline constexpr char kPreparesArchive[] =
    "this JVM is preparing a class archive, which must not hold the agent's code; record a run "
    "that only uses the archive";

// Whether the JVM was given an archive other than the JDK's own.
bool UsesApplicationArchive();

// Call it before a ClassFileLoadHook is enabled. Gives why this JVM must not get one, or null.
const char* PrepareForLoadHook(jvmtiEnv* jvmti);

}  // namespace tailfin::jvm
