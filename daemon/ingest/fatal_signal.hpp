// The signal that ended a process, whichever level of agent has noted it.
#pragma once

#include <optional>

#include "format/model/constants.hpp"
#include "format/model/time.hpp"

namespace tailfin::daemon {

class OpenChunk;

// A signal that an agent has noted, and that its process may not have survived.
struct NotedSignal {
  bool is_fatal = false;  // Otherwise the host's own handler had it, and did not return.
  int signal = 0;
  int code = 0;
  uint64_t address = 0;
  model::Nanos time = 0;

  // `status` is the process's, as waitpid gives it.
  bool HasEndedProcess(std::optional<int> status) const;
};

// Adds a `tailfin.FatalSignal`.
void WriteFatalSignal(const NotedSignal& signal, model::Id thread, model::Id stack,
                      OpenChunk& chunk);

}  // namespace tailfin::daemon
