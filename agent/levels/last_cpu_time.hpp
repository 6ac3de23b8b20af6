// Tells the daemon how much CPU time the process had used as a stream ended. The daemon cannot read
// that later: the process's clock goes with the process, or runs on for its next program.
#pragma once

#include "agent/core/stream.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::agent {

// The time from here on belongs to the process's next stream.
inline void NoteHandOver(const Stream& stream) {
  if (stream.IsOfThisProcess())
    stream.header().cpu_at_hand_over = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID);
}

// For an exit that runs no destructor. A signal handler or a vfork child may call it.
inline void NoteImmediateExit() {
  if (const Stream* const stream = Stream::Live(); stream != nullptr && stream->IsOfThisProcess())
    stream->header().cpu_at_exit = wire::ReadNanos(CLOCK_PROCESS_CPUTIME_ID);
}

// It is destroyed only if the exec fails.
class HandOverAtExec {
 public:
  HandOverAtExec() {
    if (const Stream* const stream = Stream::Live()) NoteHandOver(*stream);
  }
  HandOverAtExec(const HandOverAtExec&) = delete;
  HandOverAtExec& operator=(const HandOverAtExec&) = delete;
  ~HandOverAtExec() {
    if (const Stream* const stream = Stream::Live(); stream != nullptr && stream->IsOfThisProcess())
      stream->header().cpu_at_hand_over = 0;
  }
};

}  // namespace tailfin::agent
