// The JVMTI callback that gives a class its event hooks.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

enum class HookedClasses : bool { kAll, kLoadedOnes };

// It replaces the callbacks of `jvmti`.
void SetLoadHook(jvmtiEnv* jvmti, HookedClasses classes);

}  // namespace tailfin::jvm
