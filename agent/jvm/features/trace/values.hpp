// Java values as text, without running Java code.
#pragma once

#include <jvmti.h>

#include <string>

namespace tailfin::jvm {

// Defined for jboolean, jchar, jint, jlong, jfloat and jdouble.
template <class T>
std::string DescribePrimitive(T value);

// The start of a string; of any other object, its class and identity hash.
std::string DescribeObject(jvmtiEnv* jvmti, JNIEnv* jni, jobject object);

}  // namespace tailfin::jvm
