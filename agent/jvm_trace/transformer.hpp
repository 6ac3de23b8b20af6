// Keeps the code of the JVM's classes in step with a selection.
//
// The JVM holds each class's original bytes and hands them to the load hook again at every
// retransformation. So probes are never taken out: the hook just leaves the class as it is.
#pragma once

#include <jvmti.h>

#include <memory>
#include <string>
#include <vector>

#include "agent/jvm_trace/selection.hpp"

namespace tailfin::jvm {

// One thread at a time. Classes that are loaded later follow the selection too.
void Transform(JavaVM* java, JNIEnv* jni, const std::shared_ptr<Selection>& selection);

// Adds a warning for each part of the patterns that has found no code so far.
void WarnOfUnmatched(JNIEnv* jni, std::string_view consequence);

// The warnings since the last call, from any thread. The link thread is woken for each.
std::vector<std::string> TakeWarnings();

}  // namespace tailfin::jvm
