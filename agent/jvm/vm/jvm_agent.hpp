#pragma once

#include <jni.h>

namespace tailfin::jvm {

// Joins a JVM that the calling thread has just created.
void JoinNewJvm(JavaVM* java);

// Whether the agent came before the program's main method. It is known from Feature::Join on.
bool HasJoinedAtStart();

}  // namespace tailfin::jvm
