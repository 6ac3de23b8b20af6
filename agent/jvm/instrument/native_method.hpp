// An entry for RegisterNatives, without the casts that its C declaration asks for.
#pragma once

#include <jni.h>

namespace tailfin::jvm {

template <class Function>
JNINativeMethod NativeMethod(const char* name, const char* descriptor, Function* function) {
  return {const_cast<char*>(name), const_cast<char*>(descriptor),
          reinterpret_cast<void*>(function)};
}

}  // namespace tailfin::jvm
