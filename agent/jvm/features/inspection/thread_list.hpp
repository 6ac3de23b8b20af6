#pragma once

#include <jvmti.h>
#include <sys/types.h>

#include <set>

namespace tailfin::jvm {

// Records a `tailfin.ThreadState` with the Java stack of each platform thread whose OS id is given,
// or of all if 0 is among them. On the worker.
void RecordThreadStates(jvmtiEnv* jvmti, JNIEnv* jni, const std::set<pid_t>& os_ids);

}  // namespace tailfin::jvm
