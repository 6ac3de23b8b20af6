// What the agent does as a thread of the host begins and ends.
#pragma once

namespace tailfin::agent {

// Call it once, before any of the rest.
void PrepareThreadLife();

// A new thread calls it before its own code runs.
void OnThreadStart();

// The link thread must not keep the process alive, so it ends before the host's last thread does.
void EndLinkBeforeLastThread();
// Call it if some threads are older than the agent, and so may end without telling it.
void NoteUnseenThreads();
// Returns once no other thread is in the midst of the agent's work at its start or end.
void AwaitThreadHooks();
void ForgetParentsThreads();  // In a forked child.

}  // namespace tailfin::agent
