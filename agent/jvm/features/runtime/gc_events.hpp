// Events for all the time that the collector holds threads, and for the heap's use around it.
#pragma once

#include <jvmti.h>

#include "agent/jvm/features/runtime/diagnostic_commands.hpp"

namespace tailfin::jvm {

// Call it once, before the callbacks are enabled. False for want of memory.
bool StartGcEvents(const DiagnosticCommands& commands);

void JNICALL OnPauseStart(jvmtiEnv* jvmti);
void JNICALL OnPauseEnd(jvmtiEnv* jvmti);

// Collections that begin from now on are, or are no longer, left to the JVM's own recorder.
void LeaveGcEventsToJfr(bool leaves);

}  // namespace tailfin::jvm
