// Trace ids and epoch tags for classes, and for their packages, modules and loaders.
//
// No name of a class or method is copied: it is read from the VM when a writer first needs it,
// which is while the class is in use. The table holds no reference that keeps a loader alive.
#pragma once

#include <jvmti.h>

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

// Call it once, in the live phase, before any of the others. False for want of memory.
bool InitializeClassTable(JNIEnv* jni);
void TrackLoadedClasses(jvmtiEnv* jvmti, JNIEnv* jni);

void JNICALL OnClassPrepare(jvmtiEnv* jvmti, JNIEnv* jni, jthread thread, jclass klass);

// Gives the VM's class behind a Class object. Its address is 0 for a primitive type.
VmClass KlassOf(JNIEnv* jni, jclass klass);
// Whether a prepared class is jdk.jfr.Event or extends it.
bool IsEventClass(VmClass klass);

// Each announces its artifact, and what that depends on, and gives its trace id. The caller keeps
// the class loaded meanwhile. Safe in a signal handler.
wire::TraceId UseClass(agent::Writer& writer, VmClass klass);
wire::TraceId UseMethod(agent::Writer& writer, VmMethod method);

}  // namespace tailfin::jvm
