#pragma once

#include <jni.h>

namespace tailfin::jvm {

// Joins a JVM that the calling thread has just created.
void JoinNewJvm(JavaVM* java);

}  // namespace tailfin::jvm
