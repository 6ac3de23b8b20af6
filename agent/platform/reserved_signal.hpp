// The signal for samples: one of the two that glibc keeps for itself.
//
// Through libc a host can neither block, handle, read nor wait for those. So it never sees ours,
// and threads that block "all" signals are still sampled. glibc's handlers ignore a signal that
// libc has not sent, and ours passes on those that it has.
//
// glibc sets its handler for kSetIdSignal as the first thread is created, and that for
// kCancelSignal as the first is cancelled. The agent therefore uses kCancelSignal until the process
// has threads, and kSetIdSignal from then on.
//
// Except for PassToLibc, one thread at a time calls these.
#pragma once

#include <csignal>

namespace tailfin::agent {

using SignalHandler = void (*)(int signal, siginfo_t* info, void* context);

// Installs the handler and gives its signal. If that differs from the last one, timers on the old
// one must have been deleted.
int TakeReservedSignal(SignalHandler handler, bool expects_threads);
// The signal that has been taken, or 0. Any thread may ask.
int HeldSignal();
// Restores the signal's earlier action. No timer or perf event may be armed any more.
void ReleaseReservedSignal();
// The handler calls it for a signal that is not the agent's.
void PassToLibc(int signal, siginfo_t* info, void* context);

// Call it on a thread that an attach has borrowed with every signal blocked. A pending sample would
// interrupt the call which the thread goes back to.
void DiscardPendingSample();

// A signal that was ignored must stay so in the next program, but exec keeps that only if it finds
// no handler. Any thread may use it, and so may a vfork child.
class IgnoredAcrossExec {
 public:
  IgnoredAcrossExec();
  IgnoredAcrossExec(const IgnoredAcrossExec&) = delete;
  IgnoredAcrossExec& operator=(const IgnoredAcrossExec&) = delete;
  ~IgnoredAcrossExec();

 private:
  int signal_ = 0;
};

}  // namespace tailfin::agent
