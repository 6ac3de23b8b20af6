// Reads a thread's name and id straight from its object in the Java heap. A signal handler may not
// ask the JVM for them, and the JVM tells of no change of name.
//
// A collector may move the objects meanwhile. So a read fails, and never gives a wrong answer, if a
// pause overlaps it, or if it meets a pointer that ZGC has yet to bring up to date.
#pragma once

#include <jvmti.h>

#include "agent/core/writer.hpp"
#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

// The callbacks for the collector's pauses.
void JNICALL OnObjectsMayMove(jvmtiEnv* jvmti);
void JNICALL OnObjectsHaveMoved(jvmtiEnv* jvmti);

// Call it once, when those are enabled. Without it, and before JDK 11, every read fails.
void StartReadingThreadObjects(jvmtiEnv* jvmti, JNIEnv* jni);

// Call these under the fault guard. They give 0 for null, and for what cannot be followed.
Address FollowField(Address object, Address offset);
Address ObjectOfPlatformThread(Address vm_thread);

// Both take the calling thread's JavaThread, and give true if they have read the name. The id stays
// 0 if not even that could be read.
bool ReadPlatformThread(Address vm_thread, agent::JavaThread& thread);
// For the thread that runs on it now. It skips the name if the id is `carrier_id`.
bool ReadMountedThread(Address vm_thread, uint64_t carrier_id, agent::JavaThread& thread);

}  // namespace tailfin::jvm
