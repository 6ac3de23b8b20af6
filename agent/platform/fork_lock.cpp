#include "agent/platform/fork_lock.hpp"

#include <pthread.h>

#include <atomic>
#include <utility>

#include "format/wire/clock.hpp"

namespace tailfin::agent {
namespace {

pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
// The thread that holds the lock for its fork. Others only compare it with themselves.
constinit std::atomic<pthread_t> forking_thread{0};

// The wait is bounded, since the link thread may be waiting for a lock that this thread holds.
void BeforeFork() {
  const timespec deadline = wire::ToTimespec(wire::SteadyNow() + 1'000'000'000);
  if (pthread_mutex_clocklock(&fork_lock, CLOCK_MONOTONIC, &deadline) == 0) {
    forking_thread = pthread_self();
  }
}

void AfterFork() {
  if (forking_thread != pthread_self()) return;
  forking_thread = 0;
  pthread_mutex_unlock(&fork_lock);
}

}  // namespace

ForkLock::ForkLock() {
  static constinit bool has_handlers = false;
  if (!std::exchange(has_handlers, true)) pthread_atfork(BeforeFork, AfterFork, AfterFork);
  pthread_mutex_lock(&fork_lock);
}

ForkLock::~ForkLock() { pthread_mutex_unlock(&fork_lock); }

void ForkLock::ResetInChild() {
  forking_thread = 0;
  fork_lock = PTHREAD_MUTEX_INITIALIZER;
}

}  // namespace tailfin::agent
