// Finds the chunks in which a virtual thread's frames wait in the heap.
#pragma once

#include <jvmti.h>

#include "agent/jvm/vm/metadata.hpp"
#include "common/walk/hotspot/walker.hpp"

namespace tailfin::jvm {

// Learns where the fields are, if this is one of the classes involved.
void NoteBootClass(JNIEnv* jni, jclass mirror, VmClass klass);

// Call these under the fault guard: while the thread is in native code, a collector may move a
// chunk. They find none that ZGC may have moved.
hotspot::StackChunk FindNewestChunk(Address thread);
hotspot::StackChunk FindOlderChunk(const hotspot::StackChunk& chunk);

}  // namespace tailfin::jvm
