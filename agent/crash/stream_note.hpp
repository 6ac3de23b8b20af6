// Notes a fault in the shared memory of a stream, as fault_area.hpp does for a passive agent.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "format/wire/layout.hpp"

namespace tailfin::agent {

// Call it outside a signal handler, before the next.
void PrepareStreamNotes();
// For the fault handler, one thread at a time.
void NoteInStream(const siginfo_t& info, const ucontext_t& context, wire::Fault::State state);

}  // namespace tailfin::agent
