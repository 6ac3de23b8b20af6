// The signal that ended a process, whichever level of agent has noted it.
#pragma once

#include <optional>
#include <string>

#include "format/model/constants.hpp"
#include "format/model/time.hpp"
#include "format/wire/layout.hpp"

namespace tailfin::daemon {

class OpenChunk;

// A signal that an agent has noted, and that its process may not have survived.
struct NotedSignal {
  bool is_fatal = false;  // Otherwise the host's own handler had it, and did not return.
  int signal = 0;
  int code = 0;
  uint64_t address = 0;
  model::Nanos time = 0;
  std::string message = {};  // That of an abort.

  // `status` is the process's, as waitpid gives it.
  bool HasEndedProcess(std::optional<int> status) const;
};

// "killed by SIGSEGV"
std::string DescribeDeathBy(int signal);
inline constexpr std::string_view kRanOutOfMemory = "ran out of memory";
// For a JVM that has just ended: whether it has failed soon after an OutOfMemoryError.
bool HasDiedOutOfMemory(const wire::Header& header, std::optional<int> status);

// The text of a failed assertion, or an uncaught exception's type and what().
std::string DescribeAbort(const wire::AbortMessage& untrusted);

// Adds another thread of the process to the thread dump of the crash. `state` is as in /proc.
void WriteThreadAtCrash(const NotedSignal& signal, model::Id thread, model::Id stack, char state,
                        OpenChunk& chunk);
// Adds a `tailfin.FatalSignal`.
void WriteFatalSignal(const NotedSignal& signal, model::Id thread, model::Id stack,
                      OpenChunk& chunk);

}  // namespace tailfin::daemon
