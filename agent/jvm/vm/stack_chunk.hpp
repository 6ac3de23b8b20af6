// A virtual thread that has parked gets its frames back a few at a time. The others wait in the
// heap, in a list of chunks.
#pragma once

#include <jvmti.h>

#include "agent/jvm/vm/metadata.hpp"

namespace tailfin::jvm {

// Learns where the fields are, if this is one of the classes involved.
void NoteBootClass(JNIEnv* jni, jclass mirror, VmClass klass);

// Read it under the fault guard: while the thread is in native code, a collector may move it.
class StackChunk {
 public:
  // The newest chunk of what a JavaThread carries. Blank if there is none, or if ZGC may have
  // moved it.
  static StackChunk Of(Address thread);

  explicit operator bool() const { return object_ != 0; }
  StackChunk parent() const;
  // The stack pointer of its first frame, and the end of its last.
  Address top() const;
  Address bottom() const;

 private:
  explicit StackChunk(Address object) : object_(object) {}

  Address object_;
};

}  // namespace tailfin::jvm
