// At the end of the stack the exit hook itself can overflow. Each later exit of a recursion would
// then end the call below its own, and the outermost calls would stay open for good.
#pragma once

#include <jvmti.h>

#include "agent/core/calls.hpp"

namespace tailfin::jvm {

// For the hook `thrown` on a platform thread: ends this call, and those below it whose hooks
// failed.
void ExitOverflowedCalls(jvmtiEnv* jvmti, agent::TracedMethod& method, const agent::CallExit& exit);

}  // namespace tailfin::jvm
