// Keeps HotSpot from crashing, or handing out the wrong class file, when an archived class loads.
//
// An archive holds no class files. So while any ClassFileLoadHook is enabled, HotSpot reads each
// archived class from its jar again, only to show it to the hook. It dereferences null if the entry
// is not there, as when the jar has been replaced. Before JDK 24 it also ignores the versions in a
// multi-release jar (JDK-8343427), and gives the base version of a class or crashes for lack of
// one.
//
// HotSpot reads jars through pointers to libzip's functions, and the agent puts its own there.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Call it once, on a thread of the JVM. False if the pointers cannot be found.
bool GuardArchivedClassFiles(jvmtiEnv* jvmti);

// Whether a jar of the class path has been replaced or deleted since the JVM started. The guard
// cannot make up for a deleted one, nor from JDK 24 on for a multi-release one that is replaced.
bool HaveJarsChanged(jvmtiEnv* jvmti);

}  // namespace tailfin::jvm
