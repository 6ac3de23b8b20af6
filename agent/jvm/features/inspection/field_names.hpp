#pragma once

#include <jvmti.h>

#include <string>
#include <vector>

namespace tailfin::jvm {

// The names of a class's fields, by the indexes that a walk of the heap gives them.
std::vector<std::string> ListFieldsOfWalk(jvmtiEnv* jvmti, JNIEnv* jni, jclass klass);

}  // namespace tailfin::jvm
