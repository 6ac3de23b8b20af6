#include "agent/jvm/vm/worker.hpp"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/core/agent.hpp"
#include "agent/platform/os_threads.hpp"
#include "agent/platform/signal_mask.hpp"
#include "format/wire/clock.hpp"

namespace tailfin::jvm {
namespace {

// Stored once the semaphores are ready; HasWorker loads it before anybody uses them.
constinit std::atomic<pid_t> worker_process{0};
constinit std::atomic<Job*> listed{nullptr};  // Post pushes; the worker takes all at once.
constinit sem_t asked{};
constinit sem_t done{};
constinit std::atomic<uint64_t> refusals{0};  // Counted by the worker before it wakes RunAndWait.

// Each try makes a JVM whose heap is full collect once more.
constexpr int kLongestRestSeconds = 64;

timespec SecondsFromNow(int seconds) {
  return wire::ToTimespec(wire::SteadyNow() + seconds * int64_t{1'000'000'000});
}

// One token is enough, and most runs have no waiter.
void WakeWaiter() {
  sem_trywait(&done);
  sem_post(&done);
}

}  // namespace

void StartWorker(JavaVM* java) {
  sem_init(&asked, 0, 0);
  sem_init(&done, 0, 0);
  // Below the size of a huge page, so that it costs only the pages that are touched.
  constexpr size_t kStackSize = 1 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackSize);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  const agent::SignalsBlocked inherited;
  const auto serve = [](void* vm) -> void* { Job::Serve(static_cast<JavaVM*>(vm)); };
  pthread_t thread;
  if (pthread_create(&thread, &attributes, serve, java) == 0) worker_process = getpid();
  pthread_attr_destroy(&attributes);
}

bool HasWorker() { return worker_process == getpid(); }

void Job::List() {
  next_ = listed;
  while (!listed.compare_exchange_weak(next_, this)) {
  }
}

void Job::Post() {
  if (!HasWorker()) return;
  ++asked_;
  if (is_listed_.exchange(true)) return;
  List();
  sem_post(&asked);
}

bool Job::RunAndWait(int seconds) {
  if (!HasWorker()) return false;
  const timespec deadline = SecondsFromNow(seconds);
  const uint64_t ticket = asked_ + 1;
  const uint64_t refusals_before = refusals;
  if (is_listed_) sem_post(&asked);  // The worker may be resting after a refusal.
  Post();
  while (done_ < ticket) {
    if (refusals != refusals_before) {
      agent::Notify(
          "the JVM takes no new thread, as when its heap is full; the agent keeps trying");
      return false;
    }
    if (sem_clockwait(&done, CLOCK_MONOTONIC, &deadline) != 0 && errno != EINTR) return false;
  }
  return true;
}

bool Job::TryToRun(JavaVM* java) {
  JavaVMAttachArgs arguments{JNI_VERSION_1_6, const_cast<char*>(agent::kWorkerThreadName), nullptr};
  void* jni = nullptr;
  if (java->AttachCurrentThreadAsDaemon(&jni, &arguments) != JNI_OK) return false;
  is_listed_ = false;
  const uint64_t ticket = asked_;
  run_(static_cast<JNIEnv*>(jni));
  java->DetachCurrentThread();
  done_ = ticket;
  WakeWaiter();
  return true;
}

void Job::Serve(JavaVM* java) {
  agent::BecomeOwnThread(agent::kWorkerThreadName);
  for (int rest_seconds = 0;;) {
    const timespec rested = SecondsFromNow(rest_seconds);
    rest_seconds == 0 ? sem_wait(&asked) : sem_clockwait(&asked, CLOCK_MONOTONIC, &rested);
    bool is_refused = false;
    for (Job* next = listed.exchange(nullptr); next != nullptr;) {
      Job& job = *std::exchange(next, next->next_);
      is_refused = is_refused || !job.TryToRun(java);
      if (is_refused) job.List();
    }
    rest_seconds = is_refused ? std::clamp(2 * rest_seconds, 1, kLongestRestSeconds) : 0;
    if (!is_refused) continue;
    ++refusals;
    WakeWaiter();
  }
}

}  // namespace tailfin::jvm
