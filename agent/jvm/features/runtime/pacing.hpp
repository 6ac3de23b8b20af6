// When Shenandoah falls behind, it makes allocating threads wait, and logs only sums of that. The
// threads wait on one monitor of the JVM, so the agent times the JVM's waits on it.
#pragma once

#include "agent/jvm/features/runtime/gc_writer.hpp"

namespace tailfin::jvm {

// Call it once, under Shenandoah. False if this JVM paces, and the agent cannot see it.
bool WatchPacing(const GcWriter& writer);

}  // namespace tailfin::jvm
