// Whenever HotSpot tells an agent of an OutOfMemoryError, it logs that as an error under the tag
// `jvmti`, by default to the program's standard output.
#pragma once

#include "agent/jvm/features/runtime/diagnostic_commands.hpp"

namespace tailfin::jvm {

// Turns that one tag off, in each output whose -Xlog option does not name it. False if this JVM
// gives no way to do so; the event must then stay off.
bool SilenceExhaustionLog(const DiagnosticCommands& commands);

}  // namespace tailfin::jvm
