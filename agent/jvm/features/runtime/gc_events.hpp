// An event for each pause of the collector, and the heap's use around it.
#pragma once

#include <jvmti.h>

namespace tailfin::jvm {

// Call it once, before the callbacks are enabled. False for want of memory.
bool InitializeGcEvents();

void JNICALL OnPauseStart(jvmtiEnv* jvmti);
void JNICALL OnPauseEnd(jvmtiEnv* jvmti);

// Pauses that begin from now on are, or are no longer, left to the JVM's own recorder.
void LeaveGcEventsToJfr(bool leaves);

}  // namespace tailfin::jvm
