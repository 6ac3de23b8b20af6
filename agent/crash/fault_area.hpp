// The passive agent's side of format/wire/fault_area.hpp.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <string>

#include "format/wire/fault_area.hpp"

namespace tailfin::agent {

// Takes the place of any earlier area. Gives a descriptor for the daemon, or -1.
int OpenFaultArea(const std::string& home);
// Frees its pages. Its addresses stay mapped, since a handler may be writing there.
void CloseFaultArea();

// Whether the daemon has asked a passive agent to make no system call for new threads.
bool MustAvoidSystemCalls();

// These are for the fault handler, one thread at a time.
bool HasFaultArea();
void NoteInFaultArea(const siginfo_t& info, const ucontext_t& context, bool is_fatal);
void TakeBackFromFaultArea();

}  // namespace tailfin::agent
