// Gives the JVM's unified log (-Xlog) one more output, which is a function of the agent. The JVM
// takes it for a file, but it has no descriptor, and the program's own outputs stay as they are.
#pragma once

#include <cstdint>
#include <string_view>

#include "agent/jvm/features/runtime/diagnostic_commands.hpp"

namespace tailfin::jvm {

class LogReceiver {
 public:
  // Lines come one at a time, on the thread that logs them, or under -Xlog:async a little later on
  // the log's own. The time is that of the logging, on the steady clock.
  virtual void TakeLine(int64_t time, std::string_view line) = 0;
  // Somebody has removed the output, as with `jcmd VM.log disable`, or the JVM is ending.
  virtual void OnClosed() = 0;

 protected:
  ~LogReceiver() = default;
};

// Call it once. `selection` is as for -Xlog, such as "gc,safepoint". False if this JVM cannot do
// it.
bool TapLog(const DiagnosticCommands& commands, std::string_view selection, LogReceiver& receiver);

}  // namespace tailfin::jvm
