// Tells whether an object is still there, without keeping it and without JNI.
//
// For most objects it reads the word that a weak reference points to, which the collector clears.
// But such a reference keeps G1 from freeing a humongous object in a young collection, and the heap
// would fill with them. So one of those, which has regions to itself, is watched by the type of its
// first region.
#pragma once

#include <jni.h>

#include "agent/jvm/vm/vm_structs.hpp"

namespace tailfin::jvm {

class WeakObject {
 public:
  WeakObject() = default;
  WeakObject(JNIEnv* jni, jobject local_reference, uint64_t size);
  void Release(JNIEnv* jni) const;

  explicit operator bool() const { return reference_ != nullptr || is_humongous(); }
  bool is_humongous() const { return humongous_address_ != 0; }
  // 0 once it is dead. Ask at the end of every pause, before its region can be used again.
  Address address() const;

 private:
  jweak reference_ = nullptr;
  Address humongous_address_ = 0;
};

}  // namespace tailfin::jvm
