// What the agent does as a thread of the host begins and ends.
#pragma once

#include "agent/core/writer.hpp"

namespace tailfin::agent {

// Once, before any of the rest.
void PrepareThreadLife();

// On the new thread, before its own code.
void OnThreadStart();
// Has the agent hear of the calling thread's end.
void AskForThreadEnd(Context context);

// The link thread must not keep the process alive, so it ends before the host's last thread does.
void EndLinkBeforeLastThread();
// Some threads are older than the agent, and may end without a word.
void NoteUnseenThreads();
// Returns once no other thread is in the midst of the agent's work at its start or end.
void AwaitThreadHooks();
void ForgetParentsThreads();  // In a forked child.

}  // namespace tailfin::agent
