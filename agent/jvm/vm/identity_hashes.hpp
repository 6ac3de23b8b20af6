// A thread draws identity hashes from a sequence that is the same at each start, and the JVM draws
// one for each class that it links. If the agent's classes used up some of the main thread's, the
// program's hash tables would have another order than in a plain run.
#pragma once

#include <jvmti.h>

#include <array>
#include <cstdint>

namespace tailfin::jvm {

// At the end of its scope, the calling thread's sequence goes on from where it was at the start.
// Only once threads are tracked.
class IdentityHashesKept {
 public:
  IdentityHashesKept(jvmtiEnv* jvmti, JNIEnv* jni);
  IdentityHashesKept(const IdentityHashesKept&) = delete;
  IdentityHashesKept& operator=(const IdentityHashesKept&) = delete;
  ~IdentityHashesKept();

 private:
  uint32_t* state_ = nullptr;  // Null if it was not found.
  std::array<uint32_t, 4> saved_{};
};

}  // namespace tailfin::jvm
