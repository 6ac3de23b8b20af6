#pragma once

#include <jvmti.h>

#include <string>

namespace tailfin::jvm {

// Both give a name with dots, such as "java.util.Map$Entry" or "int[][]", and run no Java code.
std::string ClassName(jvmtiEnv* jvmti, jclass klass);
std::string ClassNameOf(jvmtiEnv* jvmti, JNIEnv* jni, jobject object);

}  // namespace tailfin::jvm
