// The classes that the JVM has loaded, and their methods, as JVMTI lists them.
#pragma once

#include <jvmti.h>

#include <string>
#include <vector>

namespace tailfin::jvm {

struct LoadedMethod {
  std::string name;
  jint modifiers = 0;
};

struct LoadedClass {
  // Empty until the class is prepared.
  std::vector<LoadedMethod> Methods(jvmtiEnv* jvmti) const;

  jclass handle;
  std::string name;  // With dots.
  bool is_prepared;
};

// Those whose code can be replaced. The handles are local references of the caller's frame.
std::vector<LoadedClass> ListModifiableClasses(jvmtiEnv* jvmti, JNIEnv* jni);

}  // namespace tailfin::jvm
